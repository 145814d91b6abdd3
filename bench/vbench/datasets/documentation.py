"""The texts of the data set `docs`: paragraphs, questions and keywords from Debian's documentation packages."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

SEED = 0
MIN_PARAGRAPH_WORDS = 12
QUESTION_WORDS = range(4, 25)

# The directory of each package's English HTML, relative to /usr/share.
HTML_DIRECTORIES = {
    "apache2-doc": "doc/apache2-doc/manual/en",
    "cmake-doc": "doc/cmake-data/html",
    "debian-faq": "doc/debian/FAQ",
    "debian-handbook": "doc/debian-handbook/html/en-US",
    "debian-reference-en": "debian-reference",
    "git-doc": "doc/git-doc",
    "linux-doc-6.1": "doc/linux-doc-6.1/html",
    "octave-doc": "doc/octave/octave.html",
    "postfix-doc": "doc/postfix/html",
    "postgresql-doc-15": "doc/postgresql-doc-15/html",
    "python-django-doc": "doc/python-django-doc/html",
    "python-sqlalchemy-doc": "doc/python-sqlalchemy-doc/html",
    "python3.11-doc": "doc/python3.11/html",
    "r-doc-html": "R/doc/manual",
    "sqlite3-doc": "doc/sqlite3",
}
PACKAGES = (*HTML_DIRECTORIES, "wordnet-base")

# </p> is optional, so an element's text ends at the next tag of any block element.
TEXT_ELEMENT = re.compile(
    r"<(p|h[1-6])\b[^>]*>(.*?)(?=</?(?:p|h[1-6]|div|pre|[uod]l|li|d[dt]|t[dh]|table|blockquote|script|body)\b)",
    re.DOTALL | re.IGNORECASE,
)
SECTION_NUMBER = re.compile(r"^(?:[A-Z]\.)?[\d.]+ ")
SENTENCE_BOUNDARY = re.compile(r"(?<=[.?!:]) (?=[A-Z])")
QUESTION = re.compile(r"[A-Z].*[\w)]\?")
KEYWORDS = re.compile(r"[A-Za-z][\w-]*(?: [\w-]+){1,3}")


@dataclass(frozen=True)
class Texts:
    """Distinct texts in a seeded random order. No paragraph contains one of `questions`."""

    paragraphs: list[str]
    questions: list[str]
    keywords: list[str]


def _shuffle_distinct(texts: Iterable[str]) -> list[str]:
    distinct = sorted(set(texts))
    return [distinct[index] for index in np.random.default_rng(SEED).permutation(len(distinct))]


def _find_questions(text: str) -> list[str]:
    sentences = SENTENCE_BOUNDARY.split(text)
    return [s for s in sentences if QUESTION.fullmatch(s) and len(s.split()) in QUESTION_WORDS]


def extract_texts(pages: Iterable[str]) -> Texts:
    """Classify the paragraphs and headings of the HTML `pages`. Texts that are not in Latin script are skipped."""
    paragraphs, questions, keywords = [], [], []
    for page in pages:
        for tag, markup in TEXT_ELEMENT.findall(page):
            text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split()).rstrip("¶\uf0c1 ")
            if re.search(r"[\u0400-\u1fff\u3000-\ud7ff]", text):
                continue
            is_heading = tag.lower() != "p"
            if is_heading:
                text = SECTION_NUMBER.sub("", text)
            if "?" in text:
                questions += _find_questions(text)
            elif is_heading and KEYWORDS.fullmatch(text):
                keywords.append(text)
            elif not is_heading and len(text.split()) >= MIN_PARAGRAPH_WORDS:
                paragraphs.append(text)
    return Texts(_shuffle_distinct(paragraphs), _shuffle_distinct(questions), _shuffle_distinct(keywords))


def read_pages() -> Iterator[tuple[int, str]]:
    """Yield each page's package, as an index into HTML_DIRECTORIES, and its HTML."""
    for package, directory in enumerate(HTML_DIRECTORIES.values()):
        for path in sorted(Path("/usr/share", directory).rglob("*.html")):
            if path.is_file() and "translations" not in path.parts:
                yield package, path.read_text(encoding="utf-8", errors="replace")


def locate_paragraphs(pages: Iterable[tuple[int, str]]) -> dict[str, tuple[int, int]]:
    """Return, for each paragraph, the package and the index of the first of `pages` that contains it."""
    locations: dict[str, tuple[int, int]] = {}
    for page_index, (package, page) in enumerate(pages):
        for paragraph in extract_texts([page]).paragraphs:
            locations.setdefault(paragraph, (package, page_index))
    return locations


@cache
def read_texts() -> Texts:
    return extract_texts(page for _, page in read_pages())


def read_off_topic_sentences() -> list[str]:
    """Return WordNet's example sentences, in a seeded random order."""
    glosses = "".join(Path(f"/usr/share/wordnet/data.{part}").read_text() for part in ("noun", "verb", "adj", "adv"))
    return _shuffle_distinct(s for s in re.findall(r'; "([^"\n]+)"', glosses) if len(s.split()) >= 5)
