"""Celery with the server as both broker and result store, and a worker in another process."""

import time
import unittest

from celery import Celery, chord
from common import PATIENCE, URL, worker

app = Celery("celery_app", broker=f"{URL}/0", backend=f"{URL}/1")


@app.task
def add(*numbers):
    return sum(numbers)


@app.task
def total(numbers):
    return sum(numbers)


@app.task
def now():
    return time.time()


@app.task(bind=True, max_retries=2, default_retry_delay=0.05, acks_late=True)
def flaky(self, failures):
    if self.request.retries < failures:
        raise self.retry(exc=ValueError("not yet"))
    return self.request.retries


class CeleryTest(unittest.TestCase):
    def test_chain(self):
        self.assertEqual((add.s(1, 2) | add.s(10) | add.s(100))().get(PATIENCE), 113)

    def test_chord(self):
        self.assertEqual(chord(add.s(n, n) for n in range(30))(total.s()).get(PATIENCE), 870)

    def test_countdown(self):
        start = time.time()
        self.assertGreater(now.apply_async(countdown=0.5).get(PATIENCE), start + 0.4)

    def test_retries(self):
        self.assertEqual(flaky.delay(2).get(PATIENCE), 2)
        with self.assertRaisesRegex(ValueError, "not yet"):
            flaky.delay(3).get(PATIENCE)

    def test_remote_control(self):
        add.delay().get(PATIENCE)  # Only a worker that has started hears a broadcast.
        self.assertEqual(app.control.ping(timeout=PATIENCE, limit=1), [{"one@test": {"ok": "pong"}}])


if __name__ == "__main__":
    with worker("celery", "--app", "celery_app", "worker", "--concurrency", "2", "--hostname", "one@test"):
        unittest.main()
