// The server's API. The token travels only in a header, so that no address holds it and no other page can send it.

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const TIMEOUT_MS = 30_000;

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const setToken = (token) => sessionStorage.setItem("token", token);
export const forgetToken = () => sessionStorage.removeItem("token");

async function call(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem("token")}`;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(`api/sessions${path}`, { method, headers, signal, body: JSON.stringify(body) });
  if (!response.ok) throw new Refusal(response.status, await response.text());
  return response;
}

const pathOf = (session) => `/${encodeURIComponent(session)}`;

export const listSessions = async () => (await call("GET", "")).json();
export const addTarget = (session, selection) => call("POST", `${pathOf(session)}/targets`, selection);
export const removeTarget = (session, target) => call("DELETE", `${pathOf(session)}/targets/${target}`);

/** The newest frame with its own boxes, or null if that is still the frame `after`. */
export async function getPicture(session, side, after) {
  const query = new URLSearchParams(after === undefined ? { side } : { side, after });
  const response = await call("GET", `${pathOf(session)}/picture?${query}`);
  if (response.status === 204) return null;
  const bytes = new Uint8Array(await response.arrayBuffer());
  const end = bytes.indexOf(10); // a line of JSON, then the JPEG
  const bitmap = await createImageBitmap(new Blob([bytes.subarray(end + 1)]));
  return { ...JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), bitmap };
}
