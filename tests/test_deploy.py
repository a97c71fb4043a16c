"""The files in `deploy/` that cannot be run here. `runtime/test_batch.py` runs the others."""

import os
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml
from distributed.cli import dask_scheduler, dask_worker

from distfrag.cli import app

DEPLOY = Path(__file__).parents[1] / "deploy"
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())
KUBERNETES = {
    d["kind"]: d.get("spec", d) for d in yaml.safe_load_all((DEPLOY / "daskjob.yaml").read_text())
}
CLUSTER = KUBERNETES["DaskJob"]["cluster"]["spec"]
PODS = [part["spec"] for part in (KUBERNETES["DaskJob"]["job"], *CLUSTER.values())]


def closed(schema):
    """Forbid the keys that a schema does not name, so that a misspelt one fails."""
    if not isinstance(schema, dict):
        return schema
    extra = {"additionalProperties": False} if "properties" in schema and "type" in schema else {}
    return extra | {key: closed(value) for key, value in schema.items()}


@pytest.mark.skipif("DASKJOB_CRD" not in os.environ, reason="DASKJOB_CRD does not name the schema")
def test_the_daskjob_meets_the_operators_schema():
    definition = yaml.load(Path(os.environ["DASKJOB_CRD"]).read_text("utf-8"), yaml.CSafeLoader)
    schema = closed(definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
    validator = jsonschema.Draft7Validator(schema["properties"]["spec"])
    validator.validate(KUBERNETES["DaskJob"])
    misspelt = yaml.safe_load(yaml.dump(KUBERNETES["DaskJob"]).replace("envFrom", "envForm"))
    assert not validator.is_valid(misspelt)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_the_compose_file_meets_its_schema(tmp_path):
    (tmp_path / "deploy").mkdir()
    text, file = (DEPLOY / "compose.yaml").read_text(), tmp_path / "deploy/compose.yaml"
    for content, valid in ((text, True), (text.replace("depends_on", "depend_on"), False)):
        file.write_text(content)
        check = ["docker-compose", "-f", file, "config", "-q"]
        result = subprocess.run(check, env=os.environ | {"PHOTOS": "/photos"}, capture_output=True)
        assert (result.returncode == 0) == valid, result.stderr


@pytest.mark.parametrize(
    "arguments",
    [service["command"] for service in COMPOSE["services"].values()]
    + [pod["containers"][0]["args"] for pod in PODS],
    ids=lambda arguments: arguments[1],
)
def test_each_container_has_a_command_that_parses(arguments):
    commands = {
        ("dask", "scheduler"): dask_scheduler.main,
        ("dask", "worker"): dask_worker.main,
        ("distfrag", "run"): typer.main.get_command(app).commands["run"],
    }
    assert commands[tuple(arguments[:2])].make_context("", arguments[2:]).args == []


@pytest.mark.parametrize(
    ("statuses", "attempts"), [("0", 1), ("2 0", 1), ("1 0", 2), ("1 137 1 0", 3)]
)
def test_the_daskjob_resumes_after_failures_but_ends_on_a_mistake(statuses, attempts, tmp_path):
    assert PODS[0]["restartPolicy"] == "Never"
    driver = ["sh", "-c", f"echo >> log; set -- {statuses}; shift $(($(wc -l < log) - 1)); exit $1"]
    ended = subprocess.run([*PODS[0]["containers"][0]["command"], *driver], cwd=tmp_path)
    assert (tmp_path / "log").read_text() == "\n" * attempts
    assert ended.returncode == int(statuses.split()[attempts - 1])


def test_nothing_is_exposed_or_runs_as_root():
    assert all(network["internal"] for network in COMPOSE["networks"].values())
    for service in COMPOSE["services"].values():
        assert service["networks"] == ["cluster"]
        assert not service.keys() & {"ports", "network_mode"}
    assert CLUSTER["scheduler"]["service"]["type"] == "ClusterIP"
    assert KUBERNETES["NetworkPolicy"]["podSelector"] == {}
    assert all(pod["securityContext"]["runAsNonRoot"] and "hostNetwork" not in pod for pod in PODS)
    assert "\nUSER 1000\n" in (DEPLOY / "Dockerfile").read_text()
