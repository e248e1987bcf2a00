// RoBERTa and XLM-R have BERT's layers, with other positions and heads.
#include "trainer/models/families/bert.h"

namespace strain {
namespace {

// An untied head has a second bias, which nothing reads. transformers expects a folder to hold it.
constexpr const char* kSpareBias = "spare_bias";

Model roberta_with(Fields& fields, int64_t default_vocabulary) {
  bert::Config c = bert::read_config(fields, {"roberta", "lm_head", ".dense", ".layer_norm"},
                                     default_vocabulary, /*padding=*/1);
  if (!c.padding || *c.padding + 1 >= c.positions || fields.shown("pad_token_id").starts_with('-')) {
    fields.refuse(
        "pad_token_id",
        "a token whose id leaves room in max_position_embeddings, since positions count on from it");
  }
  c.counts_after_padding = true;
  c.head_activation = {Activation::kGelu};

  Model model = bert::build(c);
  model.fixed_pad_token = static_cast<int32_t>(*c.padding);
  if (!c.tied) {
    ParamSpec& spare = model.units.front().add(kSpareBias, biases({{"lm_head", c.vocabulary}}));
    spare.constant = spare.tensors[0].by_token = spare.tensors[0].may_be_absent = true;
  }
  model.add_classifier = [c](Model& changed, const Fields&, Classifier& classifier) {
    remove_from_head(changed, kSpareBias);
    bert::add_classifier(changed, c, {"classifier.dense", "classifier.out_proj", /*drops_input=*/true},
                         classifier);
  };
  return model;
}

}  // namespace

Model make_roberta(Fields& fields) { return roberta_with(fields, 50265); }
Model make_xlm_roberta(Fields& fields) { return roberta_with(fields, 30522); }

}  // namespace strain
