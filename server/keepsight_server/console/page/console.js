// Asks the server for sessions and pictures while the page can be seen, and never otherwise.

import * as api from "./api.js";
import { $, setText } from "./dom.js";
import { showFigures, showSessions, showTargets } from "./panels.js";
import { isFrozen, onSelection, showPicture, wantedSide } from "./picture.js";

const SESSIONS_MS = 500;
const PICTURE_MS = 66;
const NOTICE_MS = 6000;

/** The session on show, and its frame. It is replaced when the session changes, which outdates answers under way. */
let watched = null;
let noticeTimer;

async function repeat(periodMs, job) {
  for (;;) {
    await new Promise(requestAnimationFrame); // never comes in a hidden tab
    const pause = new Promise((resume) => setTimeout(resume, periodMs));
    await job();
    await pause;
  }
}

function watch(session) {
  if (watched?.session === session) return;
  watched = session === undefined ? null : { session };
  showPicture(null);
  showTargets([]);
}

async function refreshSessions() {
  if (document.body.dataset.view === "sign-in") return;
  try {
    const sessions = await api.listSessions();
    const named = sessions.find(({ id }) => `#${encodeURIComponent(id)}` === location.hash);
    const chosen = named ?? sessions.find(({ id }) => id === watched?.session) ?? sessions[0];
    show(chosen ? "sessions" : "empty", "up", "Connected");
    watch(chosen?.id);
    showSessions(sessions, chosen?.id);
    if (!chosen) return;
    showFigures(chosen);
    if (chosen.states.length !== $("#targets").childElementCount) refetch();
  } catch (error) {
    if (error.status === 401) {
      setText("#refusal", api.hasToken() ? "The server did not accept that token." : "");
      show("sign-in", "down", "Signed out");
      watch(undefined);
      $("#token").focus();
    } else {
      show(document.body.dataset.view, "down", error.status ? error.message : "No answer from the server");
    }
  }
}

function show(view, link, text) {
  Object.assign(document.body.dataset, { view, link });
  setText("#link", text);
  $("#sign-out").hidden = view === "sign-in" || !api.hasToken();
}

async function refreshPicture() {
  const asked = watched;
  if (!asked || isFrozen() || document.body.dataset.link === "down") return;
  if (asked.again) asked.frame = asked.again = undefined;
  // The list of sessions reports a failure, and the next turn tries again.
  const picture = await api.getPicture(asked.session, wantedSide(), asked.frame).catch(() => null);
  if (!picture || asked !== watched || isFrozen()) return;
  asked.frame = picture.frame;
  showPicture(picture);
  showTargets(picture.targets);
}

/** Have the next picture sent even if the camera stands still. */
function refetch() {
  if (watched) watched.again = true;
}

async function change(request) {
  $("#notice").hidden = true;
  try {
    await request;
  } catch (error) {
    setText("#notice", error.status ? error.message : "no answer from the server");
    $("#notice").hidden = false;
    clearTimeout(noticeTimer);
    noticeTimer = setTimeout(() => ($("#notice").hidden = true), NOTICE_MS);
  }
  refetch();
}

onSelection((selection) => change(api.addTarget(watched.session, selection)));
$("#targets").addEventListener("click", ({ target }) => {
  if (target.matches(".remove")) change(api.removeTarget(watched.session, target.parentElement.dataset.id));
});
$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  api.setToken($("#token").value.trim());
  event.target.reset();
  show("loading", "down", "Connecting");
});
$("#sign-out").addEventListener("click", () => {
  api.forgetToken();
  location.reload();
});
addEventListener("hashchange", refreshSessions);
addEventListener("resize", refetch);
repeat(SESSIONS_MS, refreshSessions);
repeat(PICTURE_MS, refreshPicture);
