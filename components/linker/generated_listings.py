"""Generate Japanese TV listings with invented titles.

    python -m modelyard.components.linker.generated_listings ROWS MASTERS FILE

They have seasons, reruns with masters of their own, regional variants, overruns, and programmes that start late.
"""

import sys
from datetime import datetime

import numpy as np
import polars as pl
from numpy.random import Generator

from modelyard.tables.table import Array

FIRST_DAY, WEEKS = datetime(2024, 4, 1), 56
KANA = (
    "アイウエオカキクケコサシスセソタチツテトナニヌネノハヒフヘホマミムメモラリルレロガギグゲゴバビブベボパピプペポン"
)
KANJI = "星風雲虹森海港町丘谷光影夢旅灯花月雪炎波空砂鏡塔橋庭島霧朝宵銀紅蒼翠白黒金春夏秋冬東西南北鳥猫狐竜"
GENRES = ("探偵団", "食堂", "紀行", "物語", "研究所", "日記", "劇場", "の事件簿", "クラブ", "通信", "さんぽ", "王国")
EVENTS = ("の謎に迫る", "を訪ねて", "が消えた夜", "との再会", "に挑戦", "の秘密", "を追え", "がやってきた")
SEASONS = (" 第{}期", " シーズン{}", " Season {}", " 第{}部", " S{}")
RERUNS = ("[再]", "🈞", "【再】", "（再）")
REGIONS = ("東京", "大阪", "名古屋", "札幌", "仙台", "広島", "福岡", "沖縄")
NETWORKS = ("あおぞら", "ひばり", "こだま", "みなと", "つばめ")


def _words(random: Generator, letters: str, count: int, length: int) -> pl.Series:
    drawn = np.array(list(letters))[random.integers(len(letters), size=(count, length))]
    return pl.Series(drawn.view(f"U{length}")[:, 0])


def _programmes(random: Generator, count: int) -> pl.DataFrame:
    """A master a row. Each series has up to four seasons, one after another, and some of those are rerun."""
    series = np.sort(random.integers(max(1, count // 2), size=count))
    place = np.arange(count) - np.searchsorted(series, series)
    is_rerun = (place > 0) & (random.random(count) < 0.3)
    is_rerun[1:] &= ~is_rerun[:-1]
    originals = np.cumsum(~is_rerun)
    season = originals - originals[np.searchsorted(series, series)] + 1
    names = _words(random, KANJI, count, 2) + _words(random, KANA, count, 3) + pl.Series(random.choice(GENRES, count))
    length = random.choice([13, 26, 60], count, p=[0.4, 0.35, 0.25])[series]
    opening = random.integers(-25, WEEKS - 20, count)[series] + (season - 1 + 0.5 * is_rerun) * np.minimum(length, 20)
    first = opening.clip(0, None).astype(int) % (WEEKS - 1)
    return pl.DataFrame(
        {
            "master_id": [f"m{number:05d}" for number in range(count)],
            "name": names.gather(series),
            "hero": _words(random, KANA, count, 4).gather(series),
            "season": season,
            "is_rerun": is_rerun,
            "network": random.choice(NETWORKS, count)[series],
            "first_week": first,
            "weeks": np.minimum(length, WEEKS - first),
            "slot": random.integers(7, size=count) * 1440 + random.integers(12, 52, count) * 30,
            "minutes": random.choice([15, 30, 60, 120], count)[series],
        }
    )


def listings(rows: int, masters: int, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    programmes = _programmes(random, masters)
    weights = programmes["weeks"].to_numpy() * random.lognormal(0, 0.6, masters)
    shown = programmes[np.append(np.arange(masters), random.choice(masters, rows - masters, p=weights / weights.sum()))]

    def some(share: float) -> pl.Series:
        return pl.Series(random.random(rows) < share)

    def one_of(options: list[str] | tuple[str, ...] | pl.Series, positions: Array | None = None) -> pl.Series:
        return pl.Series(options).gather(random.integers(len(options), size=rows) if positions is None else positions)

    week, region = random.integers(shown["weeks"].to_numpy()), random.integers(len(REGIONS), size=rows)
    # The last region airs a day late, and now and then a ball game pushes the evening back.
    delay = 1440 * (region == len(REGIONS) - 1) + random.choice([0, 15, 30, 60], rows, p=[0.94, 0.02, 0.02, 0.02])
    minute = (shown["first_week"].to_numpy() + week) * 7 * 1440 + shown["slot"].to_numpy() + delay
    story = (
        shown["hero"].rank("dense").to_numpy().astype(np.int64) * 31 + shown["season"].to_numpy() * 977 + week
    ) * 7919
    topic = one_of(_words(random, KANJI, 3000, 3), story % 3000) + one_of(EVENTS, story // 3000 % len(EVENTS))
    spellings = [spelling.format(season) for season in range(20) for spelling in SEASONS]
    season = one_of(spellings, shown["season"].to_numpy().clip(max=19) * len(SEASONS) + region % len(SEASONS))
    title = pl.concat_str(
        pl.when(pl.col("is_rerun") & some(0.9)).then(one_of(RERUNS, region % len(RERUNS))),
        pl.col("name"),
        pl.when((pl.col("season") > 1) & some(0.9)).then(season),
        pl.when(some(0.6)).then(" #" + pl.Series(week + 1).cast(pl.String)),
        pl.when(some(0.3)).then("〜" + topic + "〜"),
        pl.when(some(0.1)).then(" ゲスト：" + one_of(_words(random, KANA, 500, 4))),
        ignore_nulls=True,
    )
    start = pl.lit(FIRST_DAY) + pl.duration(minutes=pl.lit(pl.Series(minute)))
    table = shown.select(
        title=title,
        summary=pl.when(some(0.9)).then(pl.col("hero") + "が活躍する人気番組。今回は" + topic + "。"),
        station=pl.col("network") + one_of(REGIONS, region),
        start=start,
        end=start + pl.duration(minutes="minutes"),
        master_id="master_id",
    )
    return table.sort("start", maintain_order=True).with_row_index("record_id").cast({"record_id": pl.Int64})


if __name__ == "__main__":
    listings(int(sys.argv[1]), int(sys.argv[2])).write_parquet(sys.argv[3])
