"""Data files of any size, for timing only."""

import json
import random
import re
from concurrent.futures import ProcessPoolExecutor
from itertools import count, cycle

from chid.data.folders import SAMPLE


def source_groups(data, source):
    """The groups of a folder's file, or groups of the bundled long passages."""
    with ((data or SAMPLE) / source).open(encoding="utf-8-sig") as file:
        groups = [json.loads(line) for line, _ in zip(file, range(5_000), strict=False)]
    if data:
        return groups
    lines = (SAMPLE / "reference.txt").read_text("utf-8").replace("____", "#idiom0#").split()
    # Two to a passage, which gives about the length of CLUE's.
    passages = cycle(line + lines[n - 1].replace("#idiom0#", "") for n, line in enumerate(lines))
    return [group | {"content": [next(passages) for _ in range(7)]} for group in groups]


def write_data(path, data, blanks, group_size=None, source="train.json"):
    """Whole groups, until there are `blanks` blanks. No two passages are equal."""
    # In a process of its own, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as writer:
        return writer.submit(_write_data, path, data, blanks, group_size, source).result()


def _write_data(path, data, blanks, group_size, source):
    shuffle, numbers, answers = random.Random(0), count(), {}
    with path.open("w", encoding="utf-8") as file:
        for group in cycle(source_groups(data, source)):
            if len(answers) >= blanks:
                break
            content = group["content"]
            if group_size:
                single = cycle(re.sub(r"#idiom\d+#", "", text) + "#idiom0#" for text in content)
                content = [next(single) for _ in range(group_size)]
            content = [
                re.sub(r"#idiom\d+#", lambda _: f"#idiom{next(numbers):06}#", text)
                + "".join(shuffle.sample("天地人山水风云日月星春夏秋冬东南西北", 6))
                for text in content
            ]
            tags = re.findall(r"#idiom\d+#", "".join(content))
            answers.update(zip(tags, shuffle.sample(range(10), len(tags)), strict=True))
            file.write(json.dumps(group | {"content": content}, ensure_ascii=False) + "\n")
    path.with_name(f"{path.stem}_answer.json").write_text(json.dumps(answers))
    return path
