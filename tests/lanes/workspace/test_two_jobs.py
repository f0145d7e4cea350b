import trio


async def test_jobs_in_one_event_loop_and_in_another_thread_run_at_once(opened, tmp_path):
    (meeting := tmp_path / "meeting").mkdir()
    script = f"touch {meeting}/$PI_SLOT; until [ -e {meeting}/2 ]; do sleep 0.01; done"
    statuses = []

    async def job():
        async with opened(allow_write=[str(meeting)]) as lanes:
            statuses.append((await lanes.run(script, timeout_s=30)).status)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(job)
        nursery.start_soon(job)
        nursery.start_soon(trio.to_thread.run_sync, trio.run, job)
    assert statuses == [0, 0, 0]
