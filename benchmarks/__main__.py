"""Times Stridewise beside its peers, on the same inputs and threads. Results are compared first."""

import argparse
import importlib
import os

import stridewise as sw

from . import chart, report, summary

SECTIONS = {
    "core": ["core.dilations", "core.pools"],
    "slices": ["core.slices"],
    "first": ["first_calls.fresh_processes", "first_calls.new_shapes"],
    "scripts": ["short_scripts.ten_calls"],
    "programs": ["whole_programs.rows"],
    "unchanged": [
        "unchanged.programs",
        "unchanged.loops",
        "unchanged.fresh_script",
        "unchanged.tensorflow_programs",
    ],
    "overheads": ["core.small_calls", "scaling.threads", "scaling.size"],
    "sweep": ["sweep.worst_five"],
    "graph": ["graph.training_step", "graph.tiny_nodes", "graph.row_assignment"],
    "frameworks": [
        "frameworks.pytorch",
        "frameworks.cl_dice",
        "frameworks.jax_rows",
        "frameworks.tiny_step",
        "frameworks.without_gradients",
    ],
    "jax_ops": ["frameworks.jax_native_ops"],
    "training": ["training.soft_dilation", "training.max_plus_conv", "training.hausdorff"],
    "tensorflow": ["tensorflow_steps.dilations"],
    "devices": ["devices.tensorflow_steps"],
    "exports": ["exports.saved_models", "exports.onnx_graphs"],
    "everyday": ["everyday.small_windows", "everyday.small_images", "everyday.random_calls"],
    "images": ["images.flat_elements", "images.balls", "images.rolling_balls"],
    "masks": ["masks.distances", "masks.reconstructions", "masks.binary", "masks.growth", "masks.training"],
    "labels": ["labels.cells", "labels.fronts"],
    "objects": ["objects.rows"],
    "watershed": ["watershed.floods"],
    "ranks": ["ranks.beside_scipy", "ranks.beside_opencv", "ranks.long_windows"],
    "cliffs": ["cliffs.layouts", "cliffs.gradients", "cliffs.chords"],
    "gpu": ["gpu.rows"],
}


def _footer(section, rows):
    if section == "gpu":
        return importlib.import_module("benchmarks.gpu").card()
    return report.mean_line(rows) if section == "slices" else ""


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of: {', '.join(SECTIONS)} (default: all that need no GPU)"
    )
    parser.add_argument(
        "--publish", action="store_true", help="rewrite docs/performance.md's tables, and the chart"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown section: {', '.join(unknown)}")
    os.environ["OMP_NUM_THREADS"] = str(sw.get_num_threads())  # JAX and OpenCV count the same cores as we do
    sections = arguments.sections or [name for name in SECTIONS if name != "gpu"]
    if {"images", "masks"} & set(sections):
        importlib.import_module("diplib")  # its import fails once another peer has loaded IPython
    for section in sections:
        print(f"\n## {section}\n\n{report.header(section)}")
        rows = []
        for source in SECTIONS[section]:
            module, function = source.split(".")
            for row in getattr(importlib.import_module(f"benchmarks.{module}"), function)():
                rows.append(row)
                print(report.line(row), flush=True)
                if arguments.publish:  # at once, so that a run that is cut short keeps its rows
                    report.publish(section, rows, _footer(section, rows))
        if footer := _footer(section, rows):
            print(f"\n{footer}")
    if arguments.publish:
        summary.publish()
        chart.draw()


if __name__ == "__main__":
    main()
