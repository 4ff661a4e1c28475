import pytest

from nodefilter import Error
from pbs_hooks.config import Config, read_config
from placement.marks.tags import Limits


def test_version_1_stays_readable():
    text = """{"version": 1, "aliases": {"Cheap": "model==san"}, "no_match": "queue", "period": 30,
               "retire_after": 60, "limits": {"sets": 10, "sets_per_user": 2}}"""
    config = Config(aliases={"cheap": "model==san"}, no_match="queue", period=30, retire_after=60, limits=Limits(10, 2))
    assert read_config(text) == read_config(config.to_json()) == config
    assert read_config("{}") == Config()


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "line 1, column 1: not valid JSON (Expecting value)."),
        pytest.param("[" * 100_000, "brackets or braces are nested too deep. No key takes a list.", id="deep"),
        pytest.param('{"period": ' + "9" * 5000 + "}", f"the number {'9' * 20}... is too long for any key.", id="long"),
        ("[]", "the config must be a JSON object, in braces."),
        ('{"alias": {}}', "unknown key 'alias' in the config. Did you mean 'aliases'?"),
        ('{"limits": {"set": 1}}', "unknown key 'set' in limits. Did you mean 'sets'?"),
        ('{"period": "15"}', "period must be a whole number from 1 to 9,999, without quotes."),
        ('{"period": 1, "period": 2}', "'period' is given twice. Keep one."),
        ('{"version": 2}', "this release reads version 1 of the config. Upgrade nodefilter, or correct 'version'."),
        ('{"aliases": {"or": "x"}}', "'or' cannot name an alias. Use letters, digits, _ and -, and no keyword."),
        ('{"aliases": {"a": 1}}', "the alias 'a' must be a filter in quotes."),
        ('{"aliases": {"a": "b", "b": "not a"}}', "the alias 'a' is defined by itself: a -> b -> a."),
        ('{"aliases": {"a": "x&&y"}}', "the alias 'a': write 'and' in place of '&&'.\n    x&&y\n     ^^"),
    ],
)
def test_errors(text, message):
    with pytest.raises(Error) as caught:
        read_config(text)
    assert str(caught.value) == message
