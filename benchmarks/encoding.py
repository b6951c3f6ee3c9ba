"""The scenario for `--encoder`. Its docstring is the method, as published."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.bench import Bench
from benchmarks.cluster import CLIENTS
from benchmarks.inputs import Stream, read_posts
from benchmarks.processes import PERCEPTIDE, in_fresh_process, timed
from benchmarks.sheet import Sheet
from perceptide.text.encoder import cores, load_encoder
from perceptide.text.encoder_files import EXAMPLE, versions_of

TWEETS, BATCH = 5000, 32
ALONE, IN_BATCHES = "ONNX Runtime, each text alone", f"ONNX Runtime, batches of {BATCH}"
BEST = "the faster loop"


def encoder(bench: Bench, sheet: Sheet) -> None:
    """5,000 labelled tweets, all different so that no cache helps, with `Xenova/all-MiniLM-L6-v2`. A worker
    is timed from its first commit, `pipe` less its time for 100 tweets, and `Classifier` with 1,000 a call.
    The bare loops tokenise and run the model on all cores, and do nothing with its output."""
    cluster, stream = bench.cluster, bench.stream("tweets", TWEETS)
    input, option, few = cluster.backlog(stream.jsonl()), f"--encoder={EXAMPLE}", Stream(stream.source, 100)
    for _ in range(bench.rounds):
        rates = in_fresh_process(_rates_in_process, stream)
        for client in CLIENTS:
            with cluster.output_topic() as output, cluster.worker(client, input, output, option) as worker:
                rates[client] = cluster.rate(worker, output, stream.events, bench.seconds(60))
        whole, start = (timed(*PERCEPTIDE, "pipe", option, one.jsonl()) for one in (stream, few))
        rates |= {"pipe": (stream.events - few.events) / (whole - start)}
        for name, rate in (rates | {BEST: max(rates[ALONE], rates[IN_BATCHES])}).items():
            sheet.add(name, rate)
    for name in (*CLIENTS, "pipe", "Classifier"):
        sheet.ratio(f"{name} over {BEST}", name, BEST, least=0.85)


def _rates_in_process(stream: Stream) -> dict[str, float]:
    import onnxruntime

    from perceptide import Classifier

    texts, labels = zip(*read_posts(stream)[: stream.events], strict=True)
    loaded, options = load_encoder(EXAMPLE), onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    wide = onnxruntime.InferenceSession(next(versions_of(EXAMPLE)).model, options, ["CPUExecutionProvider"])
    model = Classifier(encoder=EXAMPLE)
    model.learn_many(["warm"], labels[:1])

    def run(session: onnxruntime.InferenceSession, some: Sequence[str]) -> None:
        rows = [loaded.tokenizer.encode(text).ids for text in some]
        ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
        for at, row in enumerate(rows):
            ids[at, : len(row)], mask[at, : len(row)] = row, 1
        session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})

    def alone() -> None:
        with ThreadPoolExecutor(cores()) as threads:
            list(threads.map(lambda text: run(loaded.session, [text]), texts))

    def in_batches() -> None:
        for start in range(0, len(texts), BATCH):
            run(wide, texts[start : start + BATCH])

    def classify() -> None:
        for start in range(0, len(texts), 1000):
            model.learn_many(texts[start : start + 1000], labels[start : start + 1000])

    rates = {}
    for name, loop in (ALONE, alone), (IN_BATCHES, in_batches), ("Classifier", classify):
        began = time.perf_counter()
        loop()
        rates[name] = len(texts) / (time.perf_counter() - began)
    return rates
