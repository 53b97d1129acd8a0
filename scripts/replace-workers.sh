#!/bin/sh
# Deploys new code under Compose with no gap: new workers start, and the old ones are stopped once those are healthy.
# `docker compose up --force-recreate` stops the old ones first, and no work is claimed while their steps finish.
set -eu

old=$(docker compose ps --all --quiet worker)
if [ -z "$old" ]; then
    echo "There is no worker to replace. Run: docker compose up --detach" >&2
    exit 1
fi
count=$(echo "$old" | wc -l)

if ! docker compose up --detach --wait --no-deps --no-recreate --scale "worker=$((2 * count))" worker; then
    new=$(docker compose ps --all --quiet worker | grep -vxF "$old" || true)
    for container in $new; do
        docker logs --tail 20 "$container" >&2
        docker stop "$container"
        docker rm "$container"
    done
    echo "The new workers did not become healthy. The old ones carry on." >&2
    exit 1
fi

# `docker stop` waits for as long as the service's stop_grace_period.
docker stop $old
docker rm $old
