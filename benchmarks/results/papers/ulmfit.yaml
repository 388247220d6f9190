- commands: [python -m benchmarks.papers.ulmfit --time-budget 150s --pretraining 13m]
  tables:
  - header: [Teacher, 500 labels, Its student, All labels, Its student]
    rows:
    - [ULMFiT, '84.8', '85.0', '91.6', '93.2']
    - [AWD-LSTM from scratch, '64.6', '72.8', '78.6', '87.4']
    - [No teacher, –, '78.2', –, '90.4']
    - [Published, –, –, '96.4', '92.34']
    caption: Test accuracy in % on `trec6`, with a standard error of 1 to 2 points. The budget covers a teacher and its student. With 500 labels, the other questions are given as unlabelled text.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. Only seed 0 was run. The student was
    wider than today's, with `widths` 1, 2, 3. The command trains the default, 1 and 3, which is quicker
    and, with the default teacher, within about 0.2 points of it on validation. `THP_MEM_ALLOC_ENABLE=1`
    was set.
  findings: |
    Both teachers have layers of 400 and 256 units, and took 200 to 300 steps. Pretraining makes those
    steps count: it is worth 20 points with 500 labels and 13 with all. The network from scratch is far
    from converged, and teaches its student less than the labels do. The [default teacher](#accuracy) is
    better than either.

    The language model has 9.2M parameters, and read `wikitext2` 1.9 times in 12 minutes. The published
    one has three layers of up to 1,150 units, and was trained on WikiText-103, which is fifty times as
    long.
