import pytest

from tests.experiments import support


@pytest.fixture
def launch():
    """`support.launch`, whose processes do not outlive the test."""
    processes = []

    def start(*args, **options):
        processes.append(support.launch(*args, **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
