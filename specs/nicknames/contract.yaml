troth: 1
kind: experiment
name: nicknames
title: Can a small head teach a frozen model our nicknames?
notes:                                  # the report repeats these
  - The data is model-written. It has twelve made-up nicknames, each for a one-word thing.
  - The holdout puts the taught nicknames in untaught sentences. It tests neither new nicknames nor ordinary uses of the words.
  - The control is the frozen model alone, with the same prompt and prefill.
  - The design and its settings were chosen on the DEV set alone.
  - It follows an accepted study of the same design, whose control was not frozen. Its holdout is new.

model:                                  # pinned by digest at the freeze
  id: HuggingFaceTB/SmolLM2-135M-Instruct
  system: Answer.                       # the template's own is long, and every token costs time
  max_new_tokens: 1                     # every meaning here is a single token
seeds: [0, 1, 2]

data:                                   # rows have id, input, expected and any other fields
  lessons: {file: data/lessons.jsonl}
  dev: {file: data/dev.jsonl, cluster: nickname}
  holdout:
    file: data/holdout.jsonl
    sealed: true                        # encrypted at the freeze
    public: true                        # it ships with Troth, so anyone could have read it
    cluster: nickname                   # items that share a nickname are not independent

conditions:                             # the subject sees these as run.params
  control: {params: {lr: 0}, code: frozen}   # the baseline runs the code as the PI froze it
  treated: {params: {lr: 1}}

phases:                                 # in order, each for every condition and seed unless it says otherwise
  - {name: teach, learn: lessons}
  - {name: tune, probe: dev, conditions: [treated]}
  - {name: go, signoff: true}           # the PI signs the code and states, which opens the holdout
  - {name: final, probe: holdout}

score: exact

guards:                                 # a violation stops the run, and the verdict is INVALID
  frozen_model: {}                      # the weights and the tokenizer never change
  banned_content: {from: [holdout.expected, dev.expected, lessons.correction]}   # the model is never told the answer
  fixed_width: {shape: [4, 576]}        # every latent bank has this shape
  no_raw_traces: {}                     # no lesson survives in the learned state
  state_budget: {parameters: 64000}

metrics:
  gain: holdout.treated - holdout.control   # with a 95% interval over seeds and nicknames

hypotheses:
  H1:
    claim: Teaching raises holdout accuracy.
    rules:                              # the first that holds decides
      - ACCEPT: gain.low > 0
      - REFUTE: gain.high < 0.05
    otherwise: INCONCLUSIVE
