"""Sweeps on a real cluster."""

import json

import pytest

from headway.model.errors import Invalid
from tests.web.rig import Server


def test_an_item_is_one_argument_and_never_code(site):
    names = ["$(touch x).fq", "-n.fq", "a b;'c\".fq", "{id}\x1b.fq", "\udce9.fq"]
    for name in names:
        (site.dir / name).touch()
    job = site.api.submit(
        ["printf", "[%s]", "{item}"], each="*.fq", output="out/{stem}.log", chdir=site.dir
    )
    assert job.wait().tasks == {"completed": 5}
    for name in names:
        said = (site.dir / "out" / f"{name[:-3]}.log").read_bytes().decode(errors="surrogateescape")
        assert said == f"[{'./' * name.startswith('-')}{name}]"
    listed = site.out("jobs", job.id, "--tasks")
    assert "a b;'c\".fq" in listed and "\x1b" not in listed and not (site.dir / "x").exists()


def test_items_are_stored_apart_and_each_task_finds_its_own(site):
    rows = [{"n": number, "Sample ID": f"s{number}"} for number in range(1, 20_001)]
    text = 'echo "$HEADWAY_ITEM $HEADWAY_ITEM_SAMPLE_ID"'
    job = site.sh(text, each_row=rows, array="1,256,257,20000", hold=True, output_pack="pack")
    assert len(json.dumps(site.wire.ask("show", job=job.label, raw=True)["record"])) < 2000
    waiting = site.json("jobs", job.id, "--tasks")
    assert [each["item"] for each in waiting] == ["1", "256", "257", "20000"]
    assert f"Job {job.id}_257 (257)" in site.out("why", f"{job.id}_257")
    job.release()
    job.wait()
    assert job.logs() == "1 s1\n256 s256\n257 s257\n20000 s20000\n"
    assert site.out("logs", f"{job.id}_[200-300]", "--label") == "256: 256 s256\n257: 257 s257\n"
    with pytest.raises(Invalid, match="from 1 to 2"):
        site.sh("true", each=["a", "b"], array="2-3")


@pytest.mark.parametrize("where", [{}, {"output_pack": "pack"}, {"error": "{stem}.err"}])
def test_failures_are_grouped(site, where):
    text = """echo first; case $HEADWAY_STEM in
        a|b) echo "cannot read $HEADWAY_ITEM" >&2; exit 1;; c) echo full >&2; exit 1;; esac"""
    job = site.sh(text, each=["d/a.fq", "d/b.fq", "d/c.fq", "d/e.fq"], **where)
    job.wait()
    assert [(each.last_line, each["items"]) for each in job.failures()] == [
        ("cannot read {item}", ["d/a.fq", "d/b.fq"]),
        ("full", ["d/c.fq"]),
    ]
    if "error" not in where:
        assert job.logs(tail=1, failed=True, label=True).splitlines()[1:] == [
            "d/b.fq: cannot read d/b.fq",
            "d/c.fq: full",
        ]


def test_the_tail_of_a_long_file(site):
    job = site.sh("seq 100000")
    job.wait()
    for count in (0, 1, 20_000, 200_000):
        assert (
            job.logs(tail=count).split() == [str(n) for n in range(1, 100_001)][::-1][:count][::-1]
        )


def test_rest_takes_items_and_reads_no_file(site):
    with site.start("web", "--port", "0", stdout=-1, stderr=-1) as process:
        try:
            web = Server(site, process)
            body = {"command": ["ls", "{item}{n}"], "chdir": str(site.dir)}
            made = web.http.post("/api/v1/jobs", json=body | {"each": ["<b>"], "grid": {"n": [1]}})
            job = site.api.job(made.json()["id"])
            job.wait()
            (group,) = web.get(f"/api/v1/jobs/{job.id}/failures").json()["failures"]
            assert group["items"] == ["<b> n=1"]
            assert "&lt;b&gt; n=1" in web.get(f"/jobs/{job.id}_1").text
            for more in (
                {"each_line": __file__},
                {"script": f"#HEADWAY --each-line {__file__}\n:"},
            ):
                assert web.http.post("/api/v1/jobs", json=body | more).status_code == 400
            web.stop()
        finally:
            process.kill()
