from worker.thread.sync.rate_limits import PROGRESS_BURST, Priority, RateLimiter


async def test_only_a_few_progress_edits_wait_their_turn_and_final_ones_never_do():
    limiter = RateLimiter()
    waits = [await limiter.put_off(Priority.PROGRESS) for _ in range(1000)]
    assert waits[:PROGRESS_BURST] == [0] * PROGRESS_BURST
    assert 0 < len([wait for wait in waits if wait]) <= 2 * PROGRESS_BURST
    assert [
        await limiter.put_off(need) for need in (Priority.DECISION, Priority.BUTTONS, Priority.WORDS)
    ] == [
        0,
        0,
        0,
    ]
