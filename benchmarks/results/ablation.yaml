- commands: [python -m benchmarks.ablation --sets trec6 ag_news dbpedia14 imdb]
  tables:
  - header: [Recipe, trec6, Loss, Same, 'CPU, s', ag_news, Loss, Same, 'CPU, s', dbpedia14, Loss, Same, 'CPU, s', imdb, Loss, Same, 'CPU, s']
    rows:
    - [Student alone, '84.5', '0.470', '84.7', '12', '86.2', '0.395', '88.5', '25', '94.6', '0.185', '94.2', '25', '87.0', '0.325', '80.7', '83']
    - [+ n-grams, '86.0', '0.402', '86.1', '14', '87.7', '0.358', '89.5', '27', '96.0', '0.133', '95.5', '28', '88.7', '0.262', '83.5', '81']
    - [+ the teacher's word vectors, '88.3', '0.326', '89.0', '32', '90.2', '0.310', '92.7', '47', '96.8', '0.095', '96.7', '48', '89.3', '0.260', '84.4', '92']
    - [+ its soft labels on the training rows, '88.5', '0.324', '89.5', '48', '89.4', '0.315', '93.8', '97', '96.9', '0.105', '97.0', '103', '89.2', '0.259', '84.9', '164']
    - [+ augmented texts, '89.4', '0.279', '92.0', '87', '89.2', '0.303', '94.2', '228', '97.8', '0.085', '97.9', '256', '89.9', '0.247', '85.3', '283']
    - ['Their teacher: lower half frozen', '94.3', '0.161', '100.0', '115', '89.7', '0.289', '100.0', '85', '98.4', '0.053', '100.0', '110', '84.4', '0.340', '100.0', '110']
    - [A teacher with every layer trained, '94.3', '0.166', '96.0', '110', '88.2', '0.351', '94.4', '78', '97.9', '0.069', '97.9', '114', '83.7', '0.370', '89.0', '135']
    caption: Validation accuracy in %, cross-entropy, and the % of labels that are the same as the teacher's. Students are the mean of 2 seeds, and their CPU time leaves out training the teacher. This is a scaled-down run, with 10,000 augmented texts and teachers that read 128 tokens, too few for `imdb`. `trec6` has 4,907 training and 545 validation rows, and teachers of 450 and 300 steps; the others have 5,000 and 2,000 rows, and 150 and 100 steps.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    N-grams and the teacher's word vectors help on every set. Soft labels on the teacher's own training
    rows gain 0.2 points at most, and cost 0.8 on `ag_news`. Augmented texts lower the loss on every
    set, and add 0.7 to 0.9 points on all but `ag_news`.

    The recipe leaves out four things that brought no clear gain for their time. The command measures
    only the first:

    - **Frozen lower layers** give a teacher as good or better in about the same time, as above. But on
      `trec6` in three minutes, its student is 0.2 to 1.1 points worse on validation, over three pairs
      of runs. `n_frozen_layers` turns them on.
    - **An int8 teacher** labels no faster than one in bfloat16. It halves float32's time, but only
      through torch's deprecated or private operations.
    - **Aiming the transfer set** at texts that the student trained without a teacher is unsure of gives
      no better student. Finding those on which it disagrees with the teacher would need the teacher's
      labels, which are the cost to be saved.
    - **Two teachers** at half the time each have about the loss of one, and take twice as long to
      label.
