"""Hub models and libraries in fingerprints, provenance and conda environments. Needs no PyTorch."""

import shutil
import threading
import time

import pytest
from huggingface_hub import constants
from huggingface_hub.hf_api import api

from ferbench.core.config import parse_config
from ferbench.core.errors import FerbenchError
from ferbench.models.networks.pretrained import prepare
from ferbench.pipeline.job import lineage
from ferbench.pipeline.study import dependencies
from ferbench.pipeline.study.study import Study
from support.local_hub import COMMITS, REPOSITORY, WEIGHTS, LocalHub
from support.small_study import SmallStudy, get_rule_names
from support.workflow_helpers import ROOT, write_grating_dataset

PLUGIN = """
from sklearn.neighbors import NearestCentroid

from ferbench import Descriptor, Method
from ferbench.models.networks.pretrained import prepare


def describe(clip, weights, revision):
    return clip.face.mean(axis=0) * prepare(weights, revision).read_bytes()[0]


SETTINGS = {"weights": "lab/model", "revision": None}
COLUMNS = Descriptor("columns", describe, settings=SETTINGS, prepare=prepare, hub_model="weights")
MINE = Method("mine", ["columns"], NearestCentroid())
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A loopback hub server and an empty cache, used by this process and its children."""
    with LocalHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.cache = tmp_path / "hub"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(server.cache))
        monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "10")
        monkeypatch.setattr(api, "endpoint", server.url)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(server.cache))
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield server
        server.shutdown()


@pytest.fixture
def plan_jobs(hub, tmp_path, monkeypatch):
    """A function that plans a study under --sdm conda and returns its jobs by name."""
    monkeypatch.chdir(tmp_path)
    manifest = write_grating_dataset(tmp_path / "raw", subject_count=2)

    def plan_study(embedding=None, **resnet):
        resnet = {"base": "resnet18", "settings": {"weights": REPOSITORY}} | resnet
        config = {
            "data": manifest,
            "name": "d",
            "aligner": "none",
            "protocols": "loso",
            "methods": ["gabor", "cnn", "resnet", "embedding"],
            "descriptors": {"embedding": {"model": REPOSITORY} | (embedding or {})},
            "variants": {"resnet": resnet},
        }
        study = Study(parse_config(config), conda=True)
        return {job.name: job for job in lineage(*study.target("all"), *study.target("models"))}

    return plan_study


def find_changed_methods(before, after):
    pool_jobs = (job for job in before.values() if job.rule == "pool")
    return {
        job.wildcards["method"]
        for job in pool_jobs
        if job.fingerprint != after[job.name].fingerprint
    }


def test_a_cached_model_needs_no_request(hub):
    assert prepare(REPOSITORY, "v2").read_bytes() == WEIGHTS[COMMITS["v2"]]
    hub.request_count = 0
    assert prepare(REPOSITORY, "v2") == prepare(REPOSITORY, COMMITS["v2"])
    assert hub.request_count == 0


@pytest.mark.parametrize("fault", ["disconnect", "corrupt"])
def test_a_broken_download_is_reported_and_the_next_attempt_succeeds(hub, fault, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    hub.fault = fault
    with pytest.raises(FerbenchError, match=r"(?s)download of 'lab/model' is broken.*again"):
        prepare(REPOSITORY)
    hub.fault = None
    assert prepare(REPOSITORY).read_bytes() == WEIGHTS[COMMITS["main"]]


def test_a_truncated_cache_is_reported_offline_and_repaired_online(hub, monkeypatch):
    prepare(REPOSITORY).write_bytes(b"main")
    with monkeypatch.context() as patch:
        patch.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(FerbenchError, match=r"(?s)truncated or corrupt.*--force-download"):
            prepare(REPOSITORY)
    assert prepare(REPOSITORY).read_bytes() == WEIGHTS[COMMITS["main"]]


@pytest.mark.parametrize("revision", ["v3", "c" * 40])
def test_unknown_revision_is_reported(hub, revision):
    with pytest.raises(FerbenchError, match=f"{revision}.*Check the name"):
        prepare(REPOSITORY, revision)


def test_another_revision_changes_only_its_dependents(plan_jobs, hub):
    before = plan_jobs()
    assert find_changed_methods(before, plan_jobs({"revision": COMMITS["main"]})) == set()
    assert find_changed_methods(before, plan_jobs({"revision": "v2"})) == {"embedding"}
    (hub.cache / "models--lab--model/refs/main").write_text(COMMITS["v2"])
    assert find_changed_methods(before, plan_jobs()) == {"embedding", "resnet"}


def test_a_local_model_is_fingerprinted_by_its_content(plan_jobs, tmp_path):
    (tmp_path / "local").mkdir()
    (tmp_path / "local/model.safetensors").write_bytes(b"1")
    before = plan_jobs({"model": "local"})
    (tmp_path / "local/model.safetensors").write_bytes(b"2")
    assert find_changed_methods(before, plan_jobs({"model": "local"})) == {"embedding"}


def test_model_file_and_report_record_every_commit(plan_jobs):
    jobs = plan_jobs(grid={"revision": ["main", "v2"]})
    block = jobs["train_whole/d/embedding"].args["blocks"][0]
    assert block["descriptor"]["settings"]["revision"] == COMMITS["main"]
    assert jobs["write_report"].args["used"]["models"] == [
        ["embedding", REPOSITORY, COMMITS["main"]],
        ["resnet", REPOSITORY, COMMITS["main"]],
        ["resnet", REPOSITORY, COMMITS["v2"]],
    ]


def test_only_jobs_that_import_pytorch_get_its_environment(plan_jobs):
    pytorch_jobs = [job for job in plan_jobs().values() if job.args.get("conda")]
    assert {job.args["conda"] for job in pytorch_jobs} == {str(ROOT / "envs/pytorch.yaml")}
    assert {job.whole for job in pytorch_jobs} == {
        "describe/d/embedding",
        *("train/d/loso/cnn", "train/d/loso/resnet", "train_whole/d/cnn", "train_whole/d/resnet"),
    }


def test_conda_versions_come_from_the_environment_file(plan_jobs, tmp_path, monkeypatch):
    before = plan_jobs()
    text = dependencies.PYTORCH_ENVIRONMENT.read_text().replace("transformers==", "transformers==9")
    (tmp_path / "other.yaml").write_text(text)
    monkeypatch.setattr(dependencies, "PYTORCH_ENVIRONMENT", tmp_path / "other.yaml")
    after = plan_jobs()
    assert find_changed_methods(before, after) == {"embedding"}
    versions = after["write_report"].args["versions"]
    assert all(f" {name}=={versions[name]}\n" in text for name in ("torch", "transformers"))


@pytest.mark.slow
def test_reruns_follow_the_commit_and_need_no_network(hub, tmp_path):
    study = SmallStudy(tmp_path / "project")
    write_grating_dataset(study.directory / "raw", subject_count=3)
    study.plugin.write_text(PLUGIN)
    assert "download/columns" in study.run(methods=["majority", "mine"])
    assert COMMITS["main"] in (study.results / "report.html").read_text()
    hub.request_count = 0
    assert study.run() == set()
    assert "describe" in get_rule_names(study.run("--forcerun", "download"))
    shutil.rmtree(hub.cache)
    assert study.run() == set()
    assert hub.request_count == 0
    jobs = study.run(descriptors={"columns": {"revision": "v2"}})
    assert {job for job in jobs if job.startswith("pool")} == {"pool/d/subject10/mine"}
    assert COMMITS["v2"] in (study.results / "report.html").read_text()
