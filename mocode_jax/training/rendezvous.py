"""Where processes wait for each other, for as long as it takes.

The barriers of JAX and the collectives of XLA give up after a time. This goes through the coordinator's key-value
store instead, to which JAX has no public door. A process that dies is still noticed, by its heartbeat.
"""

import time
from contextlib import suppress

import jax
from jax._src.distributed import global_state

from mocode_jax.errors import MocodeError

ARRIVED, LEAVING, GONE = "+", ".", "-"
"""The first character of what a process posts."""
LONGEST_PAUSE = 0.5


class Rendezvous:
    """Every process posts once in each round, so all count the rounds alike."""

    def __init__(self) -> None:
        self._round = 0
        self.broken = False
        """Whether the last round ended in an error, of which the others know."""

    @property
    def processes(self) -> int:
        return global_state.num_processes if global_state.client else 1

    def gather(self, value: str) -> list[str]:
        """Each process's value, once all have given theirs."""
        return self._meet(ARRIVED + value)

    def leave(self) -> None:
        """Wait until the others have finished too. One that comes to `gather` instead gets an error."""
        self._meet(LEAVING)

    def abandon(self, reason: str) -> None:
        """Give the others an error when they next wait, without waiting for them."""
        if self.processes > 1 and not self.broken:
            self.broken = True
            with suppress(jax.errors.JaxRuntimeError):  # the coordinator may be what failed
                self._post(GONE + reason[:1000])

    def _meet(self, own: str) -> list[str]:
        if self.processes == 1:
            return [own[1:]]
        assert global_state.client
        folder, pause = self._post(own), 0.001
        while True:
            posts = {int(key.rpartition("/")[2]): post for key, post in global_state.client.key_value_dir_get(folder)}
            for process, post in sorted(posts.items()):
                if post[0] != own[0]:
                    self.broken = True
                    reason = post[1:] if post[0] == GONE else "is not running the same program. Start the same on all."
                    raise MocodeError(f"Process {process} {reason}")
            if len(posts) == self.processes:
                return [post[1:] for _, post in sorted(posts.items())]
            time.sleep(pause := min(1.5 * pause, LONGEST_PAUSE))

    def _post(self, post: str) -> str:
        assert global_state.client
        self._round += 1
        folder = f"mocode_jax/{self._round}/"
        global_state.client.key_value_set(f"{folder}{global_state.process_id}", post)
        return folder
