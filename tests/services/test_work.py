import asyncio
import threading
import time

from csilink_web.work import Dispatcher


def test_waiting_items_share_a_call_and_a_bad_one_fails_alone():
    calls = []

    def invert(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def main():
        dispatcher = Dispatcher()

        def ask(*numbers):
            jobs = (dispatcher.run_together("kind", 1, number, invert) for number in numbers)
            return asyncio.gather(*jobs, return_exceptions=True)

        return [await ask(*numbers) for numbers in ([1], [2, 4], [5, 0])]

    first, second, (good, bad) = asyncio.run(main())
    assert (first, second, good, type(bad)) == ([1], [0.5, 0.25], 0.2, ZeroDivisionError)
    assert calls == [[1], [2, 4], [5, 0], [5], [0]]


def test_only_a_job_that_was_quick_runs_on_the_loop():
    def job(seconds):
        end = time.thread_time() + seconds
        while time.thread_time() < end:
            pass
        return threading.current_thread() is threading.main_thread()

    async def main():
        dispatcher = Dispatcher()
        return [await dispatcher.run("kind", 1, lambda s=s: job(s)) for s in (0, 0.01, 0.01, 0, 0)]

    assert asyncio.run(main()) == [False, True, False, False, True]
