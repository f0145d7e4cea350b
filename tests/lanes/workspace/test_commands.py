from lanes.workspace.output import OUTPUT_BYTES_MAX


async def test_output_is_interleaved_and_input_is_closed(opened):
    heard = []
    async with opened() as lanes:
        ran = await lanes.run("echo a; echo b >&2; cat; yes | head -1; exit 3", on_output=heard.append)
        assert (ran.output, ran.status, b"".join(heard)) == (b"a\nb\ny\n", 3, ran.output)
        assert (await lanes.run("kill -9 $$")).status == 137


async def test_a_command_that_runs_out_of_time_keeps_what_it_did(opened):
    async with opened() as lanes:
        ran = await lanes.run("trap '' TERM; echo so far; echo > made; sleep 600", timeout_s=0.7)
    assert (ran.output, ran.status, set(ran.files)) == (b"so far\n", None, {"made"})


async def test_endless_output_keeps_its_head_and_tail(opened):
    async with opened() as lanes:
        ran = await lanes.run(f"echo first; head -c {2 * OUTPUT_BYTES_MAX} /dev/zero; echo last")
    assert len(ran.output) <= OUTPUT_BYTES_MAX
    assert ran.output.startswith(b"first\n") and ran.output.endswith(b"last\n")
    assert b" bytes dropped]" in ran.output


async def test_a_script_may_be_longer_than_an_argument(opened):
    async with opened() as lanes:
        assert await lanes.say(f"# {'x' * 2_200_000}\necho $# $0") == "0 bash\n"
