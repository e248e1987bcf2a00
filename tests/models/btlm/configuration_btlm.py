"""The configuration class of the tests' own BTLM."""

from transformers import PretrainedConfig


class BTLMConfig(PretrainedConfig):
    model_type = "btlm"

    def __init__(self, tie_word_embeddings=True, **settings):
        super().__init__(tie_word_embeddings=tie_word_embeddings, **settings)
