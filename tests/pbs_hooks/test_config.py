import pytest

from nodefilter import Error
from pbs_hooks.config import Config, read_config
from placement.tags.allocator import Limits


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
        pytest.param("[" * 100_000, "brackets or braces are nested too deep.", id="deep"),
        pytest.param('{"period": ' + "9" * 5000 + "}", f"the number {'9' * 20}... is too long for any key.", id="long"),
        ('{"spare": {"filter": []}}', "unknown key 'filter' in spare. Did you mean 'filters'?"),
        (
            '{"spare": {"filters": "bigmem"}}',
            'spare.filters must be a list in brackets, with each item in quotes, such as ["ngpus>0"].',
        ),
        ('{"spare": {"filters": ["a else b"]}}', "spare.filters: 'else' makes no sense here. Use 'or'."),
        ('{"spare": {"plain_jobs": 1}}', "spare.plain_jobs must be true or false, without quotes."),
        (
            '{"access": {"users": ["ann,bob"]}}',
            "access.users: 'ann,bob' is not one name. List each in quotes of its own.",
        ),
        (
            '{"access": {"groups": [7]}}',
            'access.groups must be a list in brackets, with each item in quotes, such as ["name"].',
        ),
        ('{"features": {"rank": false}}', "unknown key 'rank' in features. Did you mean 'ranks'?"),
        ('{"features": {"else": "off"}}', "features.else must be true or false, without quotes."),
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


@pytest.mark.parametrize("text", ['{"period": 1,}', '{"access": {"users": ["a",]}}', "# ours\n{}", "```json\n{}\n```"])
def test_what_people_add_to_json_is_named(text):
    with pytest.raises(Error, match="It takes no comment, no ``` line, and no comma before a closing"):
        read_config(text)
