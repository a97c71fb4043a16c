"""Runs in a real S3 server on loopback."""

import logging
import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from obstore.store import S3Store
from zarr.core.buffer import cpu
from zarr.core.sync import sync

import distfrag
from distfrag.pipeline.order import STAGES
from distfrag.store import bucket, folder, lease
from jobs.outputs import assert_same_result
from jobs.rig import HERE, Cluster, free_port, running, until
from tests.sample import COMMAND, QUICK, QUICK_DEFAULT, command, files, flags
from tests.scenes import write_scenes

SECRETS = {
    "AWS_ACCESS_KEY_ID": "AKIAKEYFORTESTS",
    "AWS_SECRET_ACCESS_KEY": "secret-for-tests",
    "AWS_SESSION_TOKEN": "token-for-tests",
}


def leaks(*contents):
    return [s for s in SECRETS.values() if any(s in str(content) for content in contents)]


@pytest.fixture(scope="module")
def server():
    def answers():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    port = free_port()
    with running(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port):
        until(answers, every=0.05)
        request = urllib.request.Request(f"http://127.0.0.1:{port}/runs", method="PUT")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def url(server, monkeypatch):
    """A new folder in the server's bucket."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (SECRETS | {"AWS_ENDPOINT_URL": server}).items():
        monkeypatch.setenv(name, value)
    return f"s3://runs/{uuid.uuid4().hex}/Zoë 1"


def objects(url):
    return S3Store(
        "runs", prefix=url.removeprefix("s3://runs/"), client_options={"allow_http": True}
    )


def download(url, to):
    store = objects(url)
    for item in store.list().collect():
        (to / item["path"]).parent.mkdir(parents=True, exist_ok=True)
        (to / item["path"]).write_bytes(store.get(item["path"]).bytes())
    return to


@pytest.mark.slow
def test_a_cluster_run_in_s3_equals_a_local_one_and_serves_every_command(
    url, manifest, reference, tmp_path
):
    with ExitStack() as stack:
        cluster = Cluster(stack, tmp_path)
        cluster.workers(HERE)
        report = ["--scheduler", cluster.address, "--performance-report", tmp_path / "dask.html"]
        result = command("run", manifest, "--out", url, *flags(QUICK), *report)
    assert f"{url}/report.html" in result.stdout, result.stderr
    assert_same_result(download(url, tmp_path / "copy"), reference)
    assert {path.name for path in (tmp_path / "copy").glob(".*")} == set()
    assert distfrag.open_run(url)["scores"].equals(distfrag.open_run(reference)["scores"])
    assert command("status", url).stdout.count("done") == len(STAGES) - 1  # all but `frame`
    image = manifest.parent / "class2/7.png"
    assert ",class2," in command("predict", url, image).stdout
    assert distfrag.load_model(f"{url}/model.distfrag").predict(image) == ["class2"]
    assert not leaks(result, *files(tmp_path).values(), pickle.dumps(folder.existing(url)[0]))


@pytest.mark.slow
def test_a_run_with_a_finder_is_repaired_and_reused_in_s3(url, tmp_path):
    manifest, _ = write_scenes(tmp_path / "in", each=4)
    options = QUICK_DEFAULT | {"pairs": 0, "search": "near"}
    distfrag.run(manifest, url, **options, until="frame")
    objects(url).delete("run.zarr/frames/box/c/1/0")
    distfrag.run(manifest, url, **options)
    distfrag.run(manifest, tmp_path / "reusing", **options, reuse=url)
    assert_same_result(download(url, tmp_path / "copy"), tmp_path / "reusing", but=("scores",))
    assert (tmp_path / "copy/boxes.csv").read_text() == (tmp_path / "reusing/boxes.csv").read_text()
    assert distfrag.load_model(url).locate(manifest.parent / "class2/3.png")[0].label == "class2"


@pytest.mark.slow
def test_a_killed_drivers_run_is_taken_over_and_repaired(
    url, manifest, reference, tmp_path, monkeypatch
):
    store = objects(url)
    with running(*COMMAND, "run", manifest, "--out", url, *flags(QUICK), "--set=tile=50,20") as run:
        until(lambda: len(store.list("run.zarr/scores/ncc/c").collect()) > 3)
        run.send_signal(signal.SIGKILL)
    damaged, *kept = store.list("run.zarr/scores/ncc/c").collect()
    store.put(damaged["path"], b"not a tile")
    monkeypatch.setattr(lease, "LEASE", 0.5)
    distfrag.run(manifest, url, **QUICK)
    assert all(item in store.list("run.zarr/scores/ncc/c").collect() for item in kept)
    assert_same_result(download(url, tmp_path), reference)


def test_a_second_driver_is_refused_and_a_silent_one_is_shut_out(url, manifest, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_EVERY", 0.1)
    with folder.claim(url), pytest.raises(distfrag.InputError, match="Another distfrag"):
        distfrag.run(manifest, url, **QUICK)

    monkeypatch.setattr(lease, "RENEW_EVERY", 1)
    monkeypatch.setattr(lease, "LEASE", 0)
    with folder.claim(url) as silent, folder.claim(url) as second:
        second.check()
        with pytest.raises(distfrag.RunError, match="another driver"):
            silent.save("metrics.json", b"{}")


def test_a_driver_that_wakes_after_a_takeover_writes_nothing(url, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_EVERY", 60)
    monkeypatch.setattr(lease, "LEASE", 0)
    with folder.claim(url) as sleeper:
        sleeper.create("candidates")
        objects(url).put(".distfrag.lock", b"another driver")
        before = objects(url).list().collect()
        for write in (
            partial(sleeper.write, "candidates", {"top": np.zeros(3)}),
            partial(sleeper.discard, "candidates", ()),
        ):
            with pytest.raises(distfrag.RunError, match="another driver"):
                write()
    assert objects(url).list().collect() == before


def test_a_renewal_whose_reply_is_lost_keeps_the_lock(url, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_EVERY", 60)
    monkeypatch.setattr(lease, "LEASE", 0)
    with folder.claim(url) as driver:
        lock = bytes(objects(url).get(".distfrag.lock").bytes())
        objects(url).put(".distfrag.lock", lock + b"renewed")
        driver.save("metrics.json", b"{}")
    assert [item["path"] for item in objects(url).list().collect()] == ["metrics.json"]


def test_a_long_run_renews_its_lock_rarely_and_keeps_it(url, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_EVERY", 0.02)
    monkeypatch.setattr(lease, "LEASE", 0.1)
    monkeypatch.setattr(lease, "_MINUTE", 0.05)
    monkeypatch.setattr(lease, "_MOST_DELAY", 1)
    with folder.claim(url):
        until(lambda: bytes(objects(url).get(".distfrag.lock").bytes())[-1] == 1)
        began, versions = time.monotonic(), set()
        while (seconds := time.monotonic() - began) < 0.4:
            versions.add(objects(url).head(".distfrag.lock")["e_tag"])
        assert len(versions) <= 2 + seconds
        with pytest.raises(distfrag.InputError, match="Another distfrag"), folder.claim(url):
            pass


@pytest.mark.slow
def test_an_upload_may_take_longer_than_a_server_may_be_silent(url, monkeypatch):
    received = []

    class Slow(BaseHTTPRequestHandler):
        def do_PUT(self):
            size = int(self.headers["Content-Length"])
            parts = [time.sleep(0.1) or self.rfile.read(size // 8) for _ in range(8)]
            received.append(sum(map(len, parts)))
            self.send_response(200)
            self.send_header("ETag", "1")
            self.end_headers()

    monkeypatch.setattr(bucket, "_SILENCE", "300ms")
    value = cpu.Buffer.from_bytes(bytes(2**20))
    with serving(Slow, monkeypatch):
        bucket.Bucket(url).set_sync("model", value)
        sync(bucket.Bucket(url).set("chunk", value))
    assert received == [2**20] * 2


@contextmanager
def serving(handler, monkeypatch):
    """Put another server in S3's place."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        try:
            yield
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("name", "value"),
    [("AWS_ENDPOINT_URL", "127.0.0.1:9"), ("AWS_SESSION_TOKEN", "token-for-tests\n")],
)
def test_a_mistyped_variable_is_named_but_not_repeated(url, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(distfrag.InputError, match=name) as error:
        distfrag.open_run(url)
    assert not leaks(error.value)


def test_other_objects_and_missing_buckets_are_refused(url, manifest):
    objects(url).put("thesis.txt", b"mine")
    with pytest.raises(distfrag.InputError, match=r"thesis\.txt"):
        distfrag.run(manifest, url, **QUICK)
    with pytest.raises(distfrag.InputError, match="NoSuchBucket"):
        distfrag.run(manifest, "s3://nowhere/run", **QUICK)


def test_a_refusal_that_quotes_the_request_is_not_repeated(url, manifest, monkeypatch, caplog):
    class Quoting(BaseHTTPRequestHandler):
        def do_GET(self):
            body = f"<Error><Code>SignatureDoesNotMatch</Code>{self.headers}</Error>".encode()
            self.send_response(403)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    caplog.set_level(logging.DEBUG)
    with serving(Quoting, monkeypatch):
        for use in (distfrag.open_run, distfrag.load_model, lambda u: distfrag.run(manifest, u)):
            with pytest.raises(distfrag.InputError, match="SignatureDoesNotMatch") as error:
                use(url)
            assert not leaks(traceback.format_exception(error.value), caplog.text)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("s3://AKIAKEYFORTESTS:secret-for-tests@runs/a", "environment"),
        ("s3://runs/a?X-Amz-Security-Token=token-for-tests", "environment"),
        ("s3://runs/../a", "s3://BUCKET/FOLDER"),
        ("s3://", "s3://BUCKET/FOLDER"),
        ("https://me:secret-for-tests@example.org/a", "cannot be under https://"),
        ("file:///runs/a", "cannot be under file://"),
    ],
)
def test_other_urls_are_refused_without_being_repeated(manifest, out, message):
    with pytest.raises(distfrag.InputError, match=message) as error:
        distfrag.run(manifest, out)
    assert not leaks(error.value)
