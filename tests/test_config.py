import errno
import os
import tomllib
from pathlib import Path

import msgspec
import pytest

from glove_stream import config
from glove_stream.config import Settings, load_config, template
from glove_stream.errors import GloveStreamError


def test_the_template_shows_every_default_and_is_the_projects_config():
    assert msgspec.convert(tomllib.loads(template()), Settings) == Settings()
    for section in msgspec.to_builtins(Settings()).values():
        assert [key for key in section if f"{key} = " not in template()] == []
    assert (Path(__file__).parents[1] / "config.toml").read_text("utf-8") == template()


def test_a_bom_and_crlf_change_nothing_and_paths_start_at_the_file(tmp_path):
    (tmp_path / "c.toml").write_bytes(b'\xef\xbb\xbf[paths]\r\ninput = "in"\r\n')
    loaded = load_config(tmp_path / "c.toml")
    assert (loaded.input_dir, loaded.counts.window) == (tmp_path / "in", 10)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[training]\ndims = 5", "unknown key training.dims; the keys here are dim,"),
        (b"[Training]\ndim = 5", "unknown key Training"),
        (b"counts.window = 0", "counts.window: Expected `int` >= 1"),
        (b"training.x_max = nan", "training.x_max"),
        (b'training.dim = "100"', "training.dim: Expected `int`"),
        (b'tokens.mode = "chars"', "tokens.mode"),
        (b'input.rules = [{match = "*", format = "xls"}]', 'use "auto" or "text"'),
        (
            b'input.rules = [{glob = "*"}]',
            "unknown key input.rules[0].glob; the keys here are match",
        ),
        (b'input.rules = [{match = "*", encoding = "none"}]', "'none' is not a text encoding"),
        (b'tokens.drop = "("', "tokens.drop is not a regular expression"),
        (b'input.encoding = "base64"', "input.encoding"),
        (b'paths.input = "."', "paths.state lies inside paths.input"),
        (b"evaluation.max_score_drop = 1", "needs a set"),
        ("[training]\ndim =\u00a05\n".encode(), "line 2, column 6): 'dim =\\xa05'"),
        (b"a = " + b"[" * 5000, "not valid TOML"),
        ("[paths]".encode("utf-16"), "save it as UTF-8"),
    ],
    ids=range(16),
)
def test_a_bad_config_is_named_with_its_file_and_key(tmp_path, content, message):
    (tmp_path / "c.toml").write_bytes(content)
    with pytest.raises(GloveStreamError) as caught:
        load_config(tmp_path / "c.toml")
    assert str(caught.value).startswith(str(tmp_path / "c.toml")) and message in str(caught.value)


def test_the_search_goes_on_from_a_folder_that_may_not_be_entered(tmp_path, monkeypatch):
    def stat(path, real=os.stat, **options):  # root may enter any folder, so this is planted
        if not os.path.isabs(path):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, **options)

    monkeypatch.setattr(config, "_SYSTEM_CONFIG", tmp_path / "etc.toml")
    (tmp_path / "etc.toml").touch()
    monkeypatch.setattr(os, "stat", stat)
    assert config.find_config(None) == tmp_path / "etc.toml"
