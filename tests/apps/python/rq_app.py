"""RQ with a forking worker and its scheduler in other processes."""

import unittest
from datetime import timedelta

from common import URL, eventually, worker
from redis import Redis
from rq import Queue, Retry, Worker, get_current_job

queue = Queue(connection=Redis.from_url(URL))


def flaky(failures):
    job = get_current_job()
    runs = job.connection.incr(f"runs:{job.id}")
    if runs <= failures:
        raise ValueError("not yet")
    return runs


def double_dependency():
    return 2 * get_current_job().dependency.return_value()


def result(job):
    eventually(lambda: job.is_finished)
    return job.return_value(refresh=True)


class RQTest(unittest.TestCase):
    def test_dependency(self):
        first = queue.enqueue("math.factorial", 5)
        self.assertEqual(result(queue.enqueue("rq_app.double_dependency", depends_on=first)), 240)
        self.assertEqual(Worker.count(queue=queue), 1)

    def test_schedule(self):
        distant = queue.enqueue_in(timedelta(hours=1), "math.factorial", 3)
        self.assertEqual(result(queue.enqueue_in(timedelta(seconds=1), "math.factorial", 4)), 24)
        self.assertEqual(queue.scheduled_job_registry.get_job_ids(), [distant.id])

    def test_retry(self):
        self.assertEqual(result(queue.enqueue("rq_app.flaky", 2, retry=Retry(max=2))), 3)

    def test_failure_and_requeue(self):
        job = queue.enqueue("rq_app.flaky", 1)
        eventually(lambda: job in queue.failed_job_registry and job.latest_result())
        self.assertIn("ValueError: not yet", job.latest_result().exc_string)
        queue.failed_job_registry.requeue(job.id)
        self.assertEqual(result(job), 2)


if __name__ == "__main__":
    with worker("rq.cli", "worker", "--url", URL, "--with-scheduler"):
        unittest.main()
