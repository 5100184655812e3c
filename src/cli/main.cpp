#include <CLI/CLI.hpp>

#include <charconv>
#include <map>
#include <new>
#include <sstream>

#include "boxwright/error.h"
#include "boxwright/version.h"
#include "cli/bench.h"
#include "cli/detect.h"
#include "cli/eval.h"
#include "cli/inspect.h"
#include "cli/optimize.h"
#include "cli/signals.h"
#include "cli/terminal.h"
#include "recipe/builtin.h"

namespace boxwright::cli {
namespace {

constexpr int kExitFailed = 1;
constexpr int kExitUsage = 2;

ImageSize parse_size(const std::string& option, const std::string& text) {
  const auto side = [&](const std::string& digits) {
    int value = 0;
    const char* end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, value).ptr != end || value <= 0) {
      throw CLI::ValidationError(option, "expected 640 or 640x480, got \"" + text + "\"");
    }
    return value;
  };
  const size_t cross = text.find_first_of("xX");
  if (cross == std::string::npos) return {side(text), side(text)};
  return {side(text.substr(0, cross)), side(text.substr(cross + 1))};
}

void add_size_option(CLI::App& command, const std::string& name, std::optional<ImageSize>& size,
                     const std::string& description) {
  command
      .add_option_function<std::string>(
          name, [name, &size](const std::string& text) { size = parse_size(name, text); },
          description)
      ->option_text("WxH");
}

void add_imgsz_option(CLI::App& command, std::optional<ImageSize>& size) {
  add_size_option(command, "--imgsz", size,
                  "The network's input size, in place of the model's own");
}

void add_threads_option(CLI::App& command, int& threads) {
  command.add_option("--threads", threads, "Threads to use (default: one per CPU)")
      ->check(CLI::Range(0, 1024))
      ->option_text("N");
}

void add_output_options(CLI::App& command, DetectArguments& arguments) {
  static const std::map<std::string, ResultFormat> formats = {{"table", ResultFormat::table},
                                                              {"jsonl", ResultFormat::jsonl},
                                                              {"csv", ResultFormat::csv},
                                                              {"coco", ResultFormat::coco},
                                                              {"yolo", ResultFormat::yolo}};
  command
      .add_option_function<std::string>(
          "--format", [&](const std::string& name) { arguments.format = formats.at(name); },
          "How to write results (default: by -o's extension, or else table)")
      ->check(CLI::IsMember(formats))
      ->option_text("table|jsonl|csv|coco|yolo");
  command
      .add_option("-o,--output", arguments.output,
                  "Write results to this file, or for yolo to this folder")
      ->option_text("PATH");
  command.add_flag("--resume", arguments.resume, "Go on where the jsonl file of -o stops");
  command
      .add_option("--annotations", arguments.annotations,
                  "For coco: take image and category ids from this annotation file")
      ->option_text("FILE");
  command.add_option("--draw", arguments.draw_folder, "Save each source here with its boxes drawn")
      ->option_text("DIR");
  command.add_option("--crops", arguments.crop_folder, "Save each object's pixels here, by label")
      ->option_text("DIR");
  command.callback([&arguments] {
    if (const auto misuse = find_misuse(arguments)) throw CLI::ValidationError(*misuse);
  });
}

void add_detector_options(CLI::App& command, std::string& model, DetectorOptions& options) {
  command
      .add_option("-m,--model", model,
                  "A model file (default: the BlazeFace face detector, fetched on first use)")
      ->option_text("MODEL");
  std::string recipes = "A TOML file, an SSD's XML file, or one of:";
  for (const std::string_view name : builtin_recipe_names()) recipes.append("\n  ").append(name);
  command.add_option("--recipe", options.recipe, recipes)->option_text("NAME|FILE");
  command.add_option("--conf", options.conf, "Keep boxes that score above this")
      ->check(CLI::Range(0.0, 1.0))
      ->option_text("X");
  command.add_option("--iou", options.iou, "Suppress boxes that overlap a better one by more")
      ->check(CLI::Range(0.0, 1.0))
      ->option_text("X");
  command.add_option("--max-det", options.max_det, "The most boxes per image")
      ->check(CLI::Range(1, INT32_MAX))
      ->option_text("N");
  add_imgsz_option(command, options.imgsz);
  command.add_option("--classes", options.classes, "Keep only these labels or class ids")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("A,B");
  command.add_flag("--float-head", options.float_head,
                   "With an XML recipe: float, not fixed point");
  command.add_flag("--reduced-decode", options.reduced_decode,
                   "Decode large JPEGs at a smaller scale, which is faster");
  add_size_option(command, "--tile", options.tile,
                  "Also look in tiles of this size, to find small objects in large images");
  command
      .add_option("--tile-overlap", options.tile_overlap,
                  "The fraction of a side that tiles share (default: 0.2)")
      ->check(CLI::Range(0.0, 0.9))
      ->needs("--tile")
      ->option_text("X");
  add_threads_option(command, options.threads);
}

CLI::App* add_detect(CLI::App& app, DetectArguments& arguments) {
  CLI::App& command = *app.add_subcommand("detect", "Find objects in images and videos");
  command.footer(
      "Examples:\n"
      "  boxwright detect photo.jpg\n"
      "  boxwright detect photos/ -m yolov8n.onnx -o found.jsonl --resume\n"
      "  boxwright detect clip.mp4 -m yolov8n.onnx --classes person --draw drawn");
  command
      .add_option("source", arguments.sources,
                  "Images, videos, folders, or - for a list of them on standard input")
      ->required()
      ->option_text("SOURCE...");
  add_detector_options(command, arguments.model, arguments.options);
  add_output_options(command, arguments);
  return &command;
}

CLI::App* add_inspect(CLI::App& app, InspectArguments& arguments) {
  CLI::App& command = *app.add_subcommand("inspect", "Describe a model, and print a recipe for it");
  command.footer("Example:\n  boxwright inspect face.onnx --images photos/ > face.toml");
  command.add_option("model", arguments.model, "A model file, or a cascade's folder")
      ->required()
      ->option_text("MODEL");
  command
      .add_option("--images", arguments.images,
                  "Choose the channel order and normalization on these photos or folders")
      ->option_text("SOURCE...");
  return &command;
}

void add_bench(CLI::App& app, BenchArguments& arguments) {
  CLI::App& command = *app.add_subcommand("bench", "Time a network on random input");
  command.footer("Example:\n  boxwright bench yolov8n.onnx --threads 1 --profile");
  command.add_option("model", arguments.model, "A model file")->required()->option_text("MODEL");
  add_threads_option(command, arguments.threads);
  add_imgsz_option(command, arguments.imgsz);
  command.add_option("--runs", arguments.runs, "Runs to time (default: about a second's worth)")
      ->check(CLI::Range(1, 1'000'000))
      ->option_text("N");
  command.add_flag("--profile", arguments.profile, "Show each step's time, GMAC/s and kernel");
}

CLI::App* add_optimize(CLI::App& app, OptimizeArguments& arguments) {
  CLI::App& command = *app.add_subcommand("optimize", "Simplify a model and save it as ONNX");
  command.footer("Example:\n  boxwright optimize converted.onnx -o clean.onnx");
  OptimizeOptions& options = arguments.options;
  command.add_option("model", arguments.model, "A model file")->required()->option_text("MODEL");
  command.add_option("-o,--output", arguments.output, "The ONNX file to write")
      ->required()
      ->option_text("OUT.onnx");
  const auto add_shapes = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const auto entry = parse_input_shape(text);
      if (!entry || !options.input_shapes.insert(*entry).second) {
        throw CLI::ValidationError(
            "--input-shape", "expected NAME:1x3x320x320, once per input, got \"" + text + "\"");
      }
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--input-shape", add_shapes, "Fix an input's dynamic axes; ? leaves one dynamic")
      ->allow_extra_args(false)
      ->option_text("NAME:1x3x320x320");
  command.add_option("--inputs", options.inputs, "Start at these tensors")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("A,B");
  command.add_option("--outputs", options.outputs, "End at these tensors")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("A,B");
  command.add_option("--opset", options.opset, "Convert to this opset (default: the model's own)")
      ->option_text("N");
  command.add_option("--recipe", options.recipe, "Store this recipe in the model")
      ->option_text("NAME|FILE");
  command.add_flag("--end-to-end", options.end_to_end,
                   "Build the recipe into the graph: uint8 pixels in, boxes out");
  command.add_flag("--explain", options.explain, "List rules that nearly fired, and why not");
  command.add_flag_callback(
      "--no-verify", [&options] { options.verify = false; }, "Do not compare before and after");
  return &command;
}

CLI::App* add_eval(CLI::App& app, EvalArguments& arguments) {
  CLI::App& command = *app.add_subcommand("eval", "Measure COCO's average precision and recall");
  command.footer(
      "Here --conf is 0.001 by default, or the lowest that the model allows.\n\nExample:\n"
      "  boxwright eval -m yolov8n.onnx --annotations instances_val.json val/ --plot curves.svg");
  command.add_option("images", arguments.image_folder, "The folder that holds the images")
      ->option_text("IMAGE_DIR");
  add_detector_options(command, arguments.model, arguments.options);
  const std::vector<CLI::Option*> of_model =
      command.get_options([&](CLI::Option* option) { return option != command.get_help_ptr(); });
  CLI::Option* results =
      command.add_option("--results", arguments.results, "Score these COCO results, not a model")
          ->option_text("FILE");
  // Not excludes(), which would list them all in the help.
  command.callback([=, &arguments] {
    for (const CLI::Option* option : of_model) {
      if (*results && *option) throw CLI::ExcludesError("--results", option->get_name());
    }
    if (arguments.results.empty() && arguments.image_folder.empty()) {
      throw CLI::RequiredError("IMAGE_DIR or --results");
    }
  });
  command.add_option("--annotations", arguments.annotations, "The true boxes, in COCO's form")
      ->required()
      ->option_text("FILE");
  command
      .add_option("--format", arguments.format,
                  "How to write figures (default: json if -o ends so, or else table)")
      ->check(CLI::IsMember({"table", "json"}))
      ->option_text("table|json");
  command.add_option("-o,--output", arguments.output, "Write them here, not to standard output")
      ->option_text("PATH");
  command.add_option("--plot", arguments.plot, "Draw precision against recall")
      ->option_text("FILE.svg");
  return &command;
}

int run(int argc, char** argv) {
  CLI::App app("A compiler and runtime for object detectors", "boxwright");
  app.set_version_flag("--version", "boxwright " + std::string(version()));
  app.require_subcommand(1);
  app.footer("Example:\n  boxwright detect photo.jpg\n\nEach command's --help has more.");
  DetectArguments detect_arguments;
  OptimizeArguments optimize_arguments;
  InspectArguments inspect_arguments;
  BenchArguments bench_arguments;
  EvalArguments eval_arguments;
  const CLI::App* detect_command = add_detect(app, detect_arguments);
  const CLI::App* optimize_command = add_optimize(app, optimize_arguments);
  const CLI::App* inspect_command = add_inspect(app, inspect_arguments);
  add_bench(app, bench_arguments);
  const CLI::App* eval_command = add_eval(app, eval_arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) {
      std::ostringstream help;
      app.exit(error, help);
      Output().write(help.str());
      return 0;
    }
    print_error(printable(error.what()) + "\nRun with --help for more information.");
    return kExitUsage;
  }

  if (detect_command->parsed()) return detect(detect_arguments) ? 0 : kExitFailed;
  if (eval_command->parsed()) return eval(eval_arguments) ? 0 : kExitFailed;
  if (inspect_command->parsed()) return inspect(inspect_arguments) ? 0 : kExitFailed;
  if (optimize_command->parsed()) {
    optimize(optimize_arguments);
  } else {
    bench(bench_arguments);
  }
  return 0;
}

}  // namespace
}  // namespace boxwright::cli

int main(int argc, char** argv) {
  try {
    boxwright::cli::prepare_process();
    return boxwright::cli::run(argc, argv);
  } catch (const boxwright::cli::ClosedPipe&) {
    boxwright::cli::die_of_closed_pipe();
  } catch (const std::bad_alloc&) {
    boxwright::cli::print_error("out of memory");
  } catch (const std::exception& error) {
    boxwright::cli::print_error(error.what());
  }
  return boxwright::cli::kExitFailed;
}
