"""Mutation fuzzer for the feed readers: `python -m <this module> SEED CASES_PER_FORMAT`.

It exits with an error unless each case is read or refused within the memory and CPU limits.
"""

import json
import random
import re
import resource
import signal
import sys
from collections import Counter

from stock_pipeline.errors import InvalidFileError
from stock_pipeline.feeds.formats.archives import is_zip, unpack_file
from stock_pipeline.feeds.formats.detection import read_raw_tables
from stock_pipeline.feeds.headers import HeaderMapper
from stock_pipeline.settings.feeds import ProviderSettings
from stock_pipeline_tests.support import feed_builders
from stock_pipeline_tests.support.exports import build_zip, export_table

MEMORY_LIMIT_BYTES = 2**30
CASE_CPU_SECONDS = 5
CHILD_PROCESS_CASE_DIVISOR = 20  # these formats start a process for each case
HEADER = ["stock_no", "price", "comments"]
ROWS = [[f"S{index}", f"{index}990", 'Škoda, 18" rims & more'] for index in range(4)]
TOKENS = [
    *(bytes([byte]) for byte in b'",\n\r\\&<>[]{}\x00\x92\xff'),
    *(b'\\"', b"\\ud83d", b"&#0;", b"<![CDATA[", b"null", b"[]", b"1e999", b"\xff\xff\xff\x7f"),
]
NUMBERS = [b"0", b"-1", b"1048576", b"999999999", b"4294967295", b"99999999999999", b"1e308"]


def mutate_bytes(content, rng):
    """Return `content` with up to three random edits."""
    data = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        end = start + rng.randint(1, 30)
        match rng.randrange(6):
            case 0:
                data[start : start + 1] = rng.randbytes(1)
            case 1:
                data[start:start] = rng.choice(TOKENS)
            case 2:
                del data[start:end]
            case 3:
                data[start:end] *= rng.choice([2, 100, 2_000])
            case 4:
                del data[start:]
            case 5 if numbers := list(re.finditer(rb"\d+", bytes(data))):
                data[slice(*rng.choice(numbers).span())] = rng.choice(NUMBERS)
    return bytes(data)


def mutate_file(content, rng):
    """Mutate `content` or, so that the checksums of a zip stay valid, one of its members."""
    if not is_zip(content) or rng.random() < 0.3:
        return mutate_bytes(content, rng)
    members = feed_builders.read_zip(content)
    name = rng.choice([name for name in members if not re.search("theme|docProps", name)])
    return build_zip(members | {name: mutate_bytes(members[name], rng)})


def read_file(content, header_mapper):
    """Return "read" or "refused". Any other exception propagates."""
    try:
        for member in unpack_file("feed", content, feed_builders.MAX_FILE_BYTES):
            if member.error:
                raise member.error
            read_raw_tables(member.content, header_mapper)
    except InvalidFileError:
        return "refused"
    return "read"


def run_fuzzer(seed, case_count):
    """Return the number of cases with each outcome."""
    extensions = ["csv", "json", "jsonl", "xml", "xlsx", "csv.gz", "csv.zip"]
    files = [(export_table(HEADER, ROWS, extension), case_count) for extension in extensions]
    dealers = [{"id": "D1", "cars": [dict(zip(HEADER, row, strict=True))]} for row in ROWS]
    files.append((json.dumps({"status": "ok", "dealers": dealers}).encode(), case_count))
    files.append((files[0][0].decode().encode("utf-16"), case_count))
    files += [
        (build_file([HEADER, ["S1", 990, "x"]]), case_count // CHILD_PROCESS_CASE_DIVISOR)
        for build_file in (
            feed_builders.build_xls,
            feed_builders.build_xlsb,
            feed_builders.build_ods,
        )
    ]
    rng, header_mapper = random.Random(seed), HeaderMapper(ProviderSettings())
    outcomes = Counter()
    for content, count in files:
        for _ in range(count):
            signal.setitimer(signal.ITIMER_PROF, CASE_CPU_SECONDS)  # SIGPROF ends the process
            outcomes[read_file(mutate_file(content, rng), header_mapper)] += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    return outcomes


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    print(json.dumps(run_fuzzer(int(sys.argv[1]), int(sys.argv[2]))))
