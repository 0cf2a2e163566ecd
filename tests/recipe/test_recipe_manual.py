import re

import pytest
from msgspec import structs

from rocmpack.recipe import schema
from rocmpack.recipe.document import read_document
from support.needing import CHECKOUT

MANUAL = (CHECKOUT / "docs/recipes.md").read_text()
EXAMPLES = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)


def kinds_of(table):
    for kind in table.__subclasses__():
        yield kind
        yield from kinds_of(kind)


def test_manual_has_every_key():
    keys = set()
    for table in kinds_of(schema.Table):
        keys |= {field.encode_name for field in structs.fields(table)}
    documented = set(re.findall(r"(?:^|[`\[]|or )(\w+)(?:[`\]]| = )", MANUAL, re.MULTILINE))
    assert sorted(key for key in keys - documented if not key.startswith("_")) == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.split()[0])
def test_example_has_the_shape_of_a_recipe(example):
    text = example if example.startswith("name") else f'name = "example"\n{example}'
    assert len(read_document(text.encode(), "the example")) > 1
