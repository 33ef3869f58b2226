// A model over sentences, and an endless, numbered data set of sentences of one to five words.
#pragma once

#include "core/classifier.h"
#include "sequences/cells.h"

namespace probe
{
struct Tagger
{
    static constexpr size_t vocabulary = 7, classes = 3;
    using Body = std::function<FunctionPtr(const Variable&)>;

    Variable words, labels;
    FunctionPtr scores, loss, error;
    std::vector<Parameter> parameters;

    // `body` maps the embedded words to a sequence, which is labelled word by word, or to one vector per sentence.
    Tagger(bool sparse, const Body& body) : words(InputVariable({vocabulary}, sparse, Precision(), L"words"))
    {
        scores = Affine("out", classes, body(Times(Param("embedding", {2, vocabulary}), words)));
        labels = InputVariable({classes}, Precision(), L"labels", scores->Output().DynamicAxes());
        loss = CrossEntropyWithSoftmax(scores, labels);
        error = ClassificationError(scores, labels);
        parameters = ParametersByName(scores);
    }

    Feed Samples(const std::vector<size_t>& numbers) const
    {
        Tokens sentences, tags;
        std::vector<size_t> topics;
        for (size_t n : numbers)
        {
            sentences.emplace_back();
            tags.emplace_back();
            for (size_t t = 0; t < 1 + (3 * n + 2) % 5; ++t)
            {
                sentences.back().push_back((n + t * t + n * t) % vocabulary);
                tags.back().push_back((sentences.back().back() + t / 2) % classes);
            }
            topics.push_back(sentences.back().front() % classes);
        }
        return {{words, words.IsSparse() ? SparseTokens(vocabulary, sentences) : DenseTokens(vocabulary, sentences)},
                {labels, labels.DynamicAxes().size() == 2 ? DenseTokens(classes, tags)
                                                          : Batch(labels, OneHot(classes, topics))}};
    }

    TrainerPtr TrainerWith(const LearnerPtr& learner) const { return CreateTrainer(scores, loss, error, {learner}); }
};
} // namespace probe
