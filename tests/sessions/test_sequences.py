import pytest

from tests.support.views import pages_of
from visitprofiles.errors import UserError
from visitprofiles.sessions import read_sequences


@pytest.mark.parametrize(
    "text",
    [
        "news /a/b news\ntech",
        "\ufeff# comment\r\nnews,/a/b,news\r\n\r\ntech,,\r\n,,\r\n",
        '"news";"/a/b";"news"\n\ttech \n',
        '{"pages": ["/news", "/a/b", "/news"], "visitor": 1}\n{"pages": []}\n{"pages": ["/tech"]}',
        "% Different categories found in input file:\n\ntech news\n\n% Sequences:\n\n2 /a/b 2 \n1",
    ],
)
def test_each_spelling_gives_the_same_sessions(text):
    assert pages_of(read_sequences(text)) == [["/news", "/a/b", "/news"], ["/tech"]]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "% only a comment",
        '{"pages": ["/a"]}\nb c',
        '{"a": 1}',
        '::1 - - [x] "GET / HTTP/1.1" 200',
    ],
)
def test_input_without_sequences_is_refused(text):
    with pytest.raises(UserError):
        read_sequences(text)
