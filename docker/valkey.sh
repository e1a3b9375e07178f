#!/bin/sh
# The store of snapshots. They live for minutes, so nothing goes to disk, and the oldest give way when memory is full.
# The settings come on standard input to keep the password out of the list of processes.
exec valkey-server - "$@" <<END
requirepass "${STORE_PASSWORD:?}"
save ""
maxmemory ${STORE_MEMORY:-2gb}
maxmemory-policy volatile-ttl
END
