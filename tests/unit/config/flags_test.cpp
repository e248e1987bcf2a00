#include <cstdlib>
#include <map>
#include <set>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/unit/config/command.h"
#include "trainer/config/options.h"
#include "trainer/config/words.h"
#include "trainer/tasks/tasks.h"

namespace strain::test {
namespace {

using Mistakes = std::vector<std::pair<std::string, std::string>>;

class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~Variable() { unsetenv(name_); }

 private:
  const char* name_;
};

TEST_CASE("each flag of train reaches its field") {
  const TrainFlags flags = train(
      "--config_name c --tokenizer_name t --validation_file v --text_column a --summary_column b "
      "--source_prefix p --max_source_length 11 --max_target_length 12 --max_train_samples 13 "
      "--max_eval_samples 14 --no_shuffle --seed 15 --num_train_epochs 1.5 --max_steps 16 --use_cpu "
      "--do_eval "
      "--eval_strategy steps --eval_steps 17 --eval_on_start --per_device_eval_batch_size 18 "
      "--overwrite_output_dir --logging_steps 0.25 --logging_first_step");
  CHECK(lines({flags.model.model_name_or_path, flags.model.config_name, flags.model.tokenizer_name,
               flags.data.train_files.at(0), flags.data.validation_files.at(0), flags.output_dir,
               flags.data.recipe.text_column, flags.data.recipe.summary_column,
               flags.data.recipe.source_prefix}) == "m\nc\nt\nf\nv\no\na\nb\np");
  CHECK(flags.data.recipe.max_source_length == 11);
  CHECK(flags.data.recipe.max_target_length == 12);
  CHECK(flags.data.max_train_samples == 13);
  CHECK(flags.data.max_eval_samples == 14);
  CHECK(flags.seed == 15);
  CHECK(flags.num_train_epochs == 1.5);
  CHECK(flags.max_steps == 16);
  CHECK(flags.eval_strategy == EvalStrategy::kSteps);
  CHECK(flags.eval_steps == 17);
  CHECK(flags.evaluation.per_device_eval_batch_size == 18);
  CHECK(flags.report.logging_steps == 0.25);
  CHECK((flags.no_shuffle && flags.model.use_cpu && flags.eval_on_start &&
         flags.checkpoints.overwrite_output_dir && flags.report.logging_first_step));
  CHECK(flags.notes.empty());
}

TEST_CASE("the flags determine the settings if there is no configuration") {
  const TrainFlags flags = train(
      "--bf16 --tf32 --gradient_checkpointing --zero_stage 2 --offload cpu --per_device_train_batch_size 3 "
      "--gradient_accumulation_steps 5 --learning_rate 0.5 --weight_decay 0.1 --adam_beta1 0.7 --adam_beta2 "
      "0.8 "
      "--adam_epsilon 1e-6 --max_grad_norm 0 --lr_scheduler_type constant_with_warmup --warmup_ratio 0.1");
  const Settings settings = resolve_settings(flags.engine, 2);
  CHECK(settings.precision == DType::kBf16);
  CHECK((settings.tf32 && settings.activations.recomputed_layers == kAllLayers));
  CHECK(settings.zero.stage == 2);
  CHECK(settings.zero.optimizer == Offload::kCpu);
  CHECK(settings.batch.global_size == 30);
  CHECK(settings.betas(9) == std::pair(0.7, 0.8));
  CHECK(settings.adam.epsilon == 1e-6);
  CHECK(settings.adam.weight_decay == 0.1);
  CHECK_FALSE(settings.adam.decay_everything);
  CHECK(settings.max_grad_norm == 0);
  CHECK(settings.schedule(6, 100) == 0.25);
  CHECK(settings.notes.empty());
}

TEST_CASE("a flag may use - or _, and a boolean's value is optional") {
  for (const char* on : {"--no_shuffle", "--no-shuffle", "--no_shuffle True", "--no-shuffle=1",
                         "--no_shuffle --seed 1", "--no_shuffle false --no_shuffle"}) {
    INFO(on);
    CHECK(train(on).no_shuffle);
  }
  for (const char* off : {"", "--no_shuffle False", "--no-shuffle=no", "--no_shuffle --no_shuffle 0"}) {
    INFO(off);
    CHECK_FALSE(train(off).no_shuffle);
  }
  CHECK(train("--max-steps=1e3").max_steps == 1000);
  CHECK_FALSE(train("--max_steps -1").max_steps);
  CHECK(train("--seed 010").seed == 10);
}

TEST_CASE("text reaches its flag unchanged") {
  for (const std::string text : {"", "[a,b]", "{}", "-x", "a=", "--", "%%", "요약:"}) {
    CHECK(train("--source_prefix " + text + " --bf16").data.recipe.source_prefix == text);
    CHECK(train("--source_prefix=" + text + " --bf16").data.recipe.source_prefix == text);
  }
}

TEST_CASE("a flag that takes several words keeps their brackets") {
  CHECK(train("--add_special_tokens [PAD] [a,b] [] {} --add_special_tokens=[E1]").model.special_tokens ==
        std::vector<std::string>{"[PAD]", "[a,b]", "[]", "{}", "[E1]"});
  CHECK(train("--add_tokens a -1x").model.tokens == std::vector<std::string>{"a", "-1x"});
  CHECK(std::get<ExportFlags>(parse("export a [b]")).out == "[b]");
}

TEST_CASE("a mistaken flag gets its cause and remedy") {
  for (const auto& [flags, message] : Mistakes{
           {"--learning_rat 1", "Did you mean --learning_rate?"},
           {"--lr=1", "Did you mean --learning_rate?"},
           {"--epochs 1", "Did you mean --num_train_epochs?"},
           {"--batch_size 1", "Did you mean --per_device_train_batch_size?"},
           {"--grad_accum 2", "Did you mean --gradient_accumulation_steps?"},
           {"--blok_size 1", "Did you mean --block_size?"},
           {"--evaluation_stratgy no", "Did you mean --evaluation_strategy?"},
           {"-bf16", "Did you mean --bf16?"},
           {"--xyzzy", "See strain train --help"},
           {"--json", "--json is not for strain train"},
           {"stray", "\"stray\" belongs to no flag"},
           {"--seed", "--seed needs a value"},
           {"--output_dir --bf16", "--output_dir needs a value, but --bf16 follows it"},
           {"--output_dir=", "is a shell variable unset?"},
           {"--learning_rate nan", "a finite number"},
           {"--learning_rate inf", "a finite number"},
           {"--learning_rate 0,001", "a finite number"},
           {"--weight_decay -0.1", "0 or more"},
           {"--adam_beta2 1", "below 1"},
           {"--adam_epsilon 0", "above 0"},
           {"--per_device_train_batch_size 0", "from 1"},
           {"--per_device_train_batch_size 2.5", "a whole number"},
           {"--max_steps 1e30", "to 2147483647"},
           {"--logging_steps 0", "a whole number of steps"},
           {"--warmup_steps 1.5", "a whole number of steps"},
           {"--bf16 maybe", "true or false"},
           {"--zero_stage 4", "0, 1, 2 or 3"},
           {"--offload disk", "none, cpu or nvme"},
           {"--eval_strategy epoch", "Add --validation_file"},
           {"--config_overrides n_layer", "such as n_layer=4"},
           {"--task clm --predict_with_generate", "is for --task summarization"},
           {"--task captioning", "Make it summarization"},
       }) {
    CHECK_THROWS_WITH(train(flags), has(message));
  }
  CHECK_THROWS_WITH(parse(""), has("no command"));
  CHECK_THROWS_WITH(parse("generate --block_size 8"), has("is not for strain generate"));
  CHECK_THROWS_WITH(parse("trian"), has("Did you mean train?"));
  CHECK_THROWS_WITH(parse("train"), has("--task is required"));
  CHECK_THROWS_WITH(parse("evaluate --task summarization --model_name_or_path m"),
                    has("--validation_file is required"));
}

TEST_CASE("an unsupported flag is refused by name") {
  for (const std::string flags : {"--save_on_each_node", "--optim adafactor", "--label_smoothing_factor 0.1",
                                  "--push_to_hub", "--lr_scheduler_type polynomial"}) {
    CHECK_THROWS_WITH(train(flags), has(config::split(flags).front()) && has("is not supported"));
  }
  CHECK_THROWS_WITH(train("--hub_token secret"), !has("secret"));
}

TEST_CASE("a flag that cannot change the result gets a note") {
  for (const std::string flags :
       {"--do_train", "--trust_remote_code", "--streaming", "--local_rank -1", "--push_to_hub False",
        "--label_smoothing_factor 0", "--eval_steps 5", "--warmup_ratio 0.1 --warmup_steps 2"}) {
    CHECK_THAT(lines(train(flags).notes), has(config::split(flags).front()) && has("no effect"));
  }
  CHECK_THAT(train("--ddp_backend nccl --local_rank 1").notes.at(0),
             has("--ddp_backend, --local_rank: no effect"));
  CHECK_THAT(lines(train("--num_beams 4").notes), has("no effect without --predict_with_generate"));
}

TEST_CASE("random weights need a configuration and a tokenizer") {
  const std::string words = "train --task summarization --train_file f --output_dir o --config_name c";
  CHECK_THROWS_WITH(parse(words), has("--tokenizer_name"));
  CHECK(std::get<TrainFlags>(parse(words + " --tokenizer_name t")).model.model_name_or_path.empty());
}

TEST_CASE("the other commands get their flags") {
  const auto evaluate =
      std::get<EvaluateFlags>(parse("evaluate --task summarization --model_name_or_path m --validation_file "
                                    "v --json --bf16 --max_eval_samples 3"));
  CHECK((evaluate.json && evaluate.data.validation_files.at(0) == "v" && evaluate.precision == DType::kBf16));
  CHECK(evaluate.data.max_eval_samples == 3);
  const auto generate = std::get<GenerateFlags>(
      parse("generate --model_name_or_path m --prompt a,b --prompt c --max_new_tokens 4 --source_prefix p"));
  CHECK(generate.prompts == std::vector<std::string>{"a,b", "c"});
  CHECK(std::get<GenerateFlags>(parse("generate --model_name_or_path m --fp16")).precision == DType::kFp16);
  CHECK_THROWS_WITH(parse("generate --model_name_or_path m --fp16 --bf16"), has("one precision"));
  CHECK(generate.decoding.max_new_tokens == 4);
  CHECK(generate.recipe.source_prefix == "p");
  CHECK(evaluate.evaluation.predict_with_generate == true);
  CHECK(std::get<ExportFlags>(parse("export a b --max_shard_size 1.5GB")).max_shard_size == 1'500'000'000);
  CHECK_THROWS_WITH(parse("export a"), has("a checkpoint and a destination"));
  const ModelFlags model = train("--add_tokens a,b c --config_overrides x=True,y=None,z=1e-5").model;
  CHECK(model.tokens == std::vector<std::string>{"a,b", "c"});
  CHECK(model.config_overrides ==
        decltype(model.config_overrides){{"x", "true"}, {"y", "null"}, {"z", "1e-5"}});
  CHECK(std::get<TokenizeFlags>(parse("tokenize --tokenizer_name t")).model.tokenizer_name == "t");
  CHECK_THAT(std::get<Printout>(parse("--version")).text, has("strain 0."));
  CHECK_THAT(std::get<Printout>(parse("--help")).text, has("tokenize"));
}

TEST_CASE("plan takes the flags of train and needs only a model") {
  const auto plan = [](const std::string& flags) {
    return std::get<PlanFlags>(parse("plan --config_name c " + flags));
  };
  const PlanFlags flags =
      plan("--task summarization --output_dir o --bf16 --world_size 16 --gpu_memory 40G --json");
  CHECK(
      (flags.train.engine.bf16 == true && flags.json && flags.world_size == 16 && flags.ranks_per_node == 8));
  CHECK(flags.gpu_memory_bytes == int64_t{40} << 30);
  CHECK(plan("--node_memory 1.5TiB").node_memory_bytes == int64_t{1536} << 30);
  CHECK(plan("--node_memory 500mb").node_memory_bytes == 500 << 20);
  for (const auto& [words, message] : Mistakes{{"--gpu_memory 40", "such as 40G"},
                                               {"--gpu_memory 40Gx", "such as 40G"},
                                               {"--gpu_memory G", "such as 40G"},
                                               {"--gpu_memory 9G --use_cpu", "--node_memory"},
                                               {"--world_size 0", "from 1"},
                                               {"--ranks_per_node 2", "more than --world_size 1"}}) {
    CHECK_THROWS_WITH(plan(words), has(message));
  }
  CHECK_THROWS_WITH(parse("plan"), has("--model_name_or_path is required"));
  CHECK_THROWS_WITH(train("--world_size 2"), has("not for strain train"));
}

TEST_CASE("preview takes the flags of train, and needs no output folder") {
  const std::string words = "preview --task sft --model_name_or_path m";
  const auto flags = std::get<PreviewFlags>(parse(words + " --train_file t --bf16 --examples 5 --json"));
  CHECK((flags.examples == 5 && flags.json));
  CHECK_THROWS_WITH(parse(words), has("--train_file is required"));
  CHECK_THROWS_WITH(train("--examples 2"), has("not for strain train"));
}

TEST_CASE("the flag --max_length is the sequence length, unless text is generated") {
  for (const std::string task : {"sft", "clm", "mlm"}) {
    const TrainFlags flags = train("--max_length 64 --task " + task);
    CHECK((flags.data.recipe.max_seq_length == 64 && flags.notes.empty()));
  }
  CHECK(train("--task summarization --max_length 64").evaluation.decoding.max_length == 64);
  CHECK(std::get<GenerateFlags>(parse("generate --model_name_or_path m --task sft --max_length 64"))
            .decoding.max_length == 64);
  CHECK_FALSE(train("--task sft --generation_max_length 64").data.recipe.max_seq_length);
  CHECK_THROWS_WITH(train("--task sft --max_length 64 --block_size 32"), has("set the same length"));
}

TEST_CASE(
    "a flag with no effect gets a note, --do_eval false turns evaluation off, and template flags are "
    "checked") {
  CHECK_THAT(lines(train("--save_steps 5 --save_strategy epoch").notes), has("--save_steps has no effect"));
  CHECK_THAT(lines(train("--predict_with_generate").notes), has("--predict_with_generate has no effect"));
  CHECK_FALSE(train("--validation_file v --do_eval false").data.may_evaluate);
  CHECK(train("--validation_file v --do_eval false --eval_strategy epoch").data.may_evaluate);
  CHECK_THROWS_WITH(train("--chat_template_date 2025-02-30"), has("a date such as"));
  CHECK_THROWS_WITH(train("--chat_template_path absent.jinja"), has("a Jinja file"));
}

TEST_CASE("the plugin's variables are defaults that flags override") {
  const Variable file("STRAIN_DEEPSPEED_CONFIG", "plugin.json");
  const Variable stage("STRAIN_ZERO_STAGE", "2");
  const Variable offload("STRAIN_OFFLOAD", "cpu");
  CHECK(train("").engine.deepspeed == "plugin.json");
  CHECK(train("--deepspeed own.json").engine.deepspeed == "own.json");

  const ScratchDir folder;
  EngineFlags engine = train("").engine;
  engine.deepspeed = folder.write("ds.json", R"({"zero_optimization": {"stage": 3}})");
  const Settings settings = resolve_settings(engine, 1);
  CHECK(settings.zero.stage == 2);
  CHECK(settings.zero.optimizer == Offload::kCpu);
  CHECK_THAT(lines(settings.notes), has("--deepspeed-zero=2 (STRAIN_ZERO_STAGE) overrides ZeRO stage 3"));
  CHECK(configured("{}", "--zero_stage 1").zero.stage == 1);
  CHECK_THAT(lines(train("--zero_stage 1").notes), has("--zero_stage 1 overrides --deepspeed-zero=2"));

  const Variable bad("STRAIN_ZERO_STAGE", "two");
  CHECK_THROWS_WITH(train(""), has("STRAIN_ZERO_STAGE is \"two\""));
}

TEST_CASE("NVMe offload goes to the configured path or else to the temporary folder") {
  const std::string text =
      "zero_optimization: {stage: 3, offload_optimizer: {device: 'nvme', nvme_path: '/fast'}, "
      "offload_param: {device: 'nvme'}}";
  const ScratchDir folder;
  const EngineFlags engine{.deepspeed = folder.write("ds.json", text)};
  const Variable temporary("TMPDIR", "/job");
  CHECK(resolve_settings(engine, 1).zero.optimizer_folder == "/fast");
  CHECK(resolve_settings(engine, 1).zero.parameter_folder == "/job");
  const Variable empty("TMPDIR", "");
  CHECK(resolve_settings(train("--offload nvme").engine, 1).zero.optimizer_folder == "/tmp");
}

TEST_CASE("a command's help has its operands, its groups in order and then examples") {
  CHECK_THAT(std::get<Printout>(parse("help export")).text,
             has("Usage: strain export CHECKPOINT OUT [FLAGS]"));
  const std::string help = std::get<Printout>(parse("train --help")).text;
  size_t place = 0;
  for (const char* next :
       {"\nModel:", "\nData:", "--task ", "--seed ", "\nTask:", "\nEngine:", "\nExamples:"}) {
    INFO(next);
    place = help.find(next, place);
    REQUIRE(place != std::string::npos);
  }
}

TEST_CASE("the help and the messages list the tasks that the program has") {
  const TaskList tasks = rules_of_all_tasks().subspan(1, 2);
  const auto parse_with_two_tasks = [&](std::vector<const char*> argv) {
    return parse_flags(static_cast<int>(argv.size()), argv.data(), tasks);
  };
  CHECK_THAT(std::get<Printout>(parse_with_two_tasks({"strain", "train", "--help"})).text,
             has("for: mlm or clm (required)") && has("[mlm: 5; clm: 5; otherwise 0]"));
  CHECK_THROWS_WITH(parse_with_two_tasks({"strain", "train"}), has("The choices are mlm and clm."));
  CHECK_THROWS_WITH(parse_with_two_tasks({"strain", "train", "--task=sft"}), has("Make it mlm or clm."));
}

TEST_CASE("only the commands that require a flag say so") {
  CHECK_THAT(std::get<Printout>(parse("train --help")).text, has("metrics go (required)"));
  CHECK_THAT(std::get<Printout>(parse("plan --help")).text,
             has("metrics go\n") && has("summarization, mlm") && !has("(required)"));
}

TEST_CASE("the help and the man page list exactly the flags of the option table") {
  std::map<std::string, unsigned> commands;
  for (const config::Option& option : config::options())
    commands[config::split(option.names).front()] |= option.commands;
  std::set<std::string> in_table;
  const std::string help = std::get<Printout>(parse("plan --help")).text;
  for (const auto& [name, takers] : commands) {
    in_table.insert(name);
    CHECK((help.find("\n  --" + name + ' ') != std::string::npos) == ((takers & config::kPlan) != 0));
  }
  std::set<std::string> in_page;
  for (const std::string& line : config::split(contents(source_dir() / "man/strain.1"), '\n')) {
    if (line.starts_with(".It Fl -")) in_page.insert(config::split(line).at(2).substr(1));
  }
  CHECK(in_page == in_table);
}

}  // namespace
}  // namespace strain::test
