import time

import huggingface_hub
import pytest

import memtrace_plugin as memtrace
from memtrace_plugin.attribution.text import embedding
from memtrace_plugin.attribution.text.embedding import ENGLISH, MULTILINGUAL, load_embedder, model_for
from tests.attribution.plots import ask, tell


@pytest.fixture
def case(recorded):
    ask("Where do I live?", [tell("I moved to Berlin.", "User lives in Berlin")[1]])
    return lambda: memtrace.diagnose("last", "Berlin")


def test_the_script_chooses_the_model():
    assert (model_for("Where do I live?"), model_for("我住在哪里？")) == (ENGLISH, MULTILINGUAL)


@pytest.mark.parametrize(
    ("model", "texts"),
    [
        (ENGLISH, ["I play the violin", "She is a violinist", "The rent is due"]),
        (MULTILINGUAL, ["我会拉小提琴", "I play the violin", "房租到期了"]),
    ],
    ids=["english", "multilingual"],
)
def test_like_texts_are_near_and_cached_vectors_equal_new_ones(model, texts, tmp_path):
    cold, warm = load_embedder(model, tmp_path), load_embedder(model, tmp_path)
    vectors = cold.embed(texts)
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]
    assert (warm.embed(texts) == vectors).all()


def test_a_folder_that_the_user_names(case, monkeypatch):
    monkeypatch.setenv("MEMTRACE_EMBEDDING_MODEL", str(embedding._download(ENGLISH)))
    assert case().probe == "local"


def test_a_folder_with_no_model_is_refused(case, monkeypatch, tmp_path):
    monkeypatch.setenv("MEMTRACE_EMBEDDING_MODEL", str(tmp_path))
    with pytest.raises(ValueError, match="holds no embedding model"):
        case()


def test_a_silent_hub_leaves_words_alone(case, monkeypatch):
    monkeypatch.setattr(embedding, "ENGLISH", embedding.Model("nobody/nothing", ENGLISH.files))
    monkeypatch.setattr(embedding, "_PATIENCE", 0.05)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda *_, **__: time.sleep(5))
    diagnosis = case()
    assert (diagnosis.probe, diagnosis.error_type) == ("words", "response")
    assert any("words alone" in sentence for sentence in diagnosis.basis)
