"""Roles that wait for each other. Each runs in a thread of its own, and only one of those at a time."""

import threading
from collections import deque
from collections.abc import Callable

import numpy as np

from translate.simulators.memory import Fault
from translate.simulators.tilelang.state import Threads

_OWN = ("mask", "left", "broken", "shape")  # of a block's state, what each role has for itself


class Roles:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._waiting = deque[threading.Semaphore]()
        self._vain_turns = 0  # since a role last got further
        self._error: BaseException | None = None

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        self._vain_turns = 0
        while not is_over():
            if self._vain_turns > len(self._waiting):
                raise Fault("it waits for a phase of a barrier that no role completes")
            self._vain_turns += 1
            self._pass_turn()
            if self._error:
                raise self._error
        self._vain_turns = 0

    def _pass_turn(self) -> None:
        threads, turn = self._threads, threading.Semaphore(0)
        state, line = {name: getattr(threads, name) for name in _OWN}, threads.who.line
        self._waiting.append(turn)
        self._waiting.popleft().release()
        turn.acquire()
        vars(threads).update(state)
        threads.who.line = line

    def side_by_side(self, first: Callable[[], None], second: Callable[[], None]) -> None:
        """Returns when both have ended."""
        threads, turn, ended = self._threads, threading.Semaphore(0), threading.Event()
        state = {name: getattr(threads, name) for name in _OWN}

        def run_second() -> None:
            turn.acquire()
            vars(threads).update(state)
            try:
                with np.errstate(all="ignore"):
                    if not self._error:
                        second()
            except BaseException as error:  # the first thread raises it
                self._error = self._error or error
            ended.set()
            self._vain_turns = 0
            self._waiting.popleft().release()

        self._waiting.append(turn)
        threading.Thread(target=run_second, daemon=True).start()
        try:
            first()
            self.wait_until(ended.is_set)
        except BaseException as error:
            self._error = self._error or error
            while not ended.is_set():
                self._pass_turn()
        if self._error:
            raise self._error
