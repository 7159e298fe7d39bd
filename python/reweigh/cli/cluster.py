"""The executor behind --scheduler."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from reweigh.cli.messages import say
from reweigh.errors import InputError

# A longer wait would suit a slow network, but delay the message about a mistyped address.
SECONDS_TO_CONNECT = 10


@contextmanager
def executor_at(address: str | None) -> Iterator[Executor | None]:
    """Connects to the Dask scheduler at `address`. Without one it gives None, which means this machine's cores."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'reweigh[dask]'") from None
    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from None
    with client:
        if not client.nthreads():  # type: ignore[no-untyped-call]
            say("The scheduler has no workers yet. Waiting for one; Ctrl-C stops.")
        yield client.get_executor()  # type: ignore[no-untyped-call]
