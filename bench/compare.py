"""Times networks alone, in boxwright and its peers. The method is in docs/performance.md.

A model is an ONNX or TFLite file with one float32 input, or a name in ../shared/models.
"""

import math
from collections.abc import Sequence

import converted
import corpus
import peers
import turns
from corpus import Case
from peers import Array, Network
from turns import Cell, Times

MAIN_PEERS = {"onnxruntime": peers.open_onnxruntime, "openvino": peers.open_openvino}
LARGE_MODEL_SHARE_OF_ROUNDS = 1 / 4

Key = tuple[str, int]  # A runtime and its number of threads.
Results = dict[Key, Times | str]  # Text says why there is no time.


def is_tflite(case: Case) -> bool:
    return case.path.suffix == ".tflite"


def open_peer(peer: str, case: Case, model: bytes, threads: int) -> Network | str:
    if peer == "litert":
        return peers.open_litert(model, threads)
    if peer in MAIN_PEERS:
        return MAIN_PEERS[peer](model, threads)
    folder = converted.prepare(peer, case, model)
    return folder if isinstance(folder, str) else converted.OPEN[peer](folder, threads)


def measure(case: Case, wanted: Sequence[str], counts: Sequence[int], rounds: int) -> Results:
    if is_tflite(case):
        model = case.path.read_bytes()
        oracle = peers.open_litert(model, 1, optimize=False)
    else:
        model = peers.cleaned(case.path, case.image.shape)
        oracle = peers.open_onnxruntime(model, 1, optimize=False)
    inputs = case.inputs()
    expected = [oracle(x) for x in inputs]
    opened: dict[Key, Network | str] = {}
    for threads in counts:
        opened["boxwright", threads] = peers.open_boxwright(case.path, threads)
        for peer in wanted:
            if (peer == "litert") == is_tflite(case):
                opened[peer, threads] = open_peer(peer, case, model, threads)
    wrong: Results = {}

    def check(key: Key, outputs: Sequence[Array], which: int) -> None:
        if key[0] == "boxwright":
            peers.check(f"boxwright on {case.name}", outputs, expected[which])
        elif not peers.agree(outputs, expected[which]):
            wrong[key] = "wrong results"

    networks = {key: network for key, network in opened.items() if callable(network)}
    return opened | turns.take_turns(networks, inputs, check, rounds) | wrong


def row(results: Results, threads: int, fewest: int) -> dict[str, Cell]:
    theirs = {name: times for (name, count), times in results.items() if count == threads}
    ours = theirs.pop("boxwright")
    cells = {"boxwright": turns.median(ours)}
    cells |= {peers.TITLES[peer]: turns.median(times) for peer, times in theirs.items()}
    main_peers = [times for peer, times in theirs.items() if peer in MAIN_PEERS]
    if main_peers:
        cells["faster of ORT and OpenVINO / boxwright"] = turns.lead(ours, main_peers)
    if len(theirs) > len(main_peers):
        cells["fastest peer / boxwright"] = turns.lead(ours, theirs.values())
    if threads != fewest:
        gain = turns.ratio(results["boxwright", fewest], ours)
        cells[f"boxwright on {fewest} / on {threads}"] = gain
    return cells


def main() -> None:
    models = [*corpus.ONNX_MODELS, corpus.LARGE_MODEL, *corpus.TFLITE_MODELS]
    arguments = turns.parse_arguments(__doc__, models, list(peers.TITLES), rounds=30)
    tables: dict[str, dict[str, Results]] = {"network": {}, "TFLite network": {}}
    for name in turns.with_progress(arguments.models):
        case = corpus.load(name)
        share = LARGE_MODEL_SHARE_OF_ROUNDS if name == corpus.LARGE_MODEL else 1
        tables["TFLite network" if is_tflite(case) else "network"][name] = measure(
            case, arguments.peers, arguments.threads, math.ceil(share * arguments.rounds)
        )
    print(f"\n{turns.processor()}; {peers.versions(arguments.peers)}")
    print("\nThe network alone, in median milliseconds. A ratio is the median of the rounds' own.")
    for title, table in tables.items():
        for threads in arguments.threads:
            rows = {
                name: row(found, threads, arguments.threads[0]) for name, found in table.items()
            }
            turns.print_table(f"{title}, {turns.on_threads(threads)}", rows, [corpus.LARGE_MODEL])


if __name__ == "__main__":
    main()
