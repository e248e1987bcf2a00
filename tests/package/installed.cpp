#include "tests/package/installed.h"

#include <stdexcept>

#include "tests/oracle/training.h"
#include "tests/support/catch.h"

namespace strain::test {

namespace fs = std::filesystem;

fs::path torch_folder() { return STRAIN_TORCH_FOLDER; }

Prefix::Prefix(const std::string& component) {
  run_ok({"cmake", "--install", build_dir(), "--component", component, "--prefix", path()});
}

std::string find_file(const fs::path& folder, const std::string& name) {
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().filename() == name) return entry.path();
  }
  throw std::runtime_error("there is no " + name + " in " + folder.string());
}

std::string move_torch_to(const fs::path& environment) {
  const fs::path packages = environment / "lib/python3.99/site-packages";
  fs::create_directories(packages);
  return "mount --bind -o ro '" + torch_folder().parent_path().string() + "' '" + packages.string() +
         "' && mount -t tmpfs none '" + torch_folder().string() + "'";
}

void skip_without(const std::string& program) {
  if (run({"sh", "-c", "command -v " + program}).status != 0) skip(program + " is not installed");
}

ExampleJob::ExampleJob() : model_(make_small_t5(*this, 0)) {
  write("ds.json", contents(source_dir() / "sbatch/ds.json"));
  write("job.sbatch", contents(source_dir() / "sbatch/summarize.sbatch"));
  write("train.jsonl", records(32));
  write("validation.jsonl", records(2));
}

Outcome ExampleJob::submit(const Cluster& cluster, const std::string& variables) const {
  return cluster.run_batch({"sbatch", "--time=3", "--chdir", path(), "--output=job.log",
                            "--export=ALL," + variables, *this / "job.sbatch", "--use_cpu",
                            "--model_name_or_path", model_, "--max_steps=4", "--logging_steps=1",
                            "--max_target_length=8"});
}

void ExampleJob::check_trains(const Cluster& cluster, const std::string& variables) const {
  const Outcome trained = submit(cluster, variables);
  INFO(contents(*this / "job.log"));
  REQUIRE(trained.status == 0);
  CHECK(read_curve(*this / "summarizer").back().epoch == 2);  // so both ranks took their 8 records a step
  CHECK(fs::exists(*this / "summarizer/model.safetensors"));
}

Command ExampleJob::parquet_evaluation() const {
  const char* convert =
      "import sys, pyarrow.json as j, pyarrow.parquet as p; p.write_table(j.read_json(sys.argv[1]), "
      "sys.argv[2])";
  run_ok({python(), "-c", convert, *this / "validation.jsonl", *this / "validation.parquet"});
  return {"evaluate",           "--use_cpu",         "--task=summarization",       "--model_name_or_path",
          *this / "summarizer", "--validation_file", *this / "validation.parquet", "--max_target_length=8"};
}

}  // namespace strain::test
