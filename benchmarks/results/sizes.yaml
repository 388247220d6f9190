- commands: [python -m benchmarks.sizes]
  tables:
  - header: [Set, Student, Validation, Test, 'File, MB']
    rows:
    - [trec6, default, '90.5', '93.0', '6.03']
    - [trec6, 1MB, '91.0', '93.6', '0.95']
    - [ag_news, default, '91.3', '92.3', '8.43']
    - [ag_news, 1MB, '91.2', '91.3', '0.96']
    caption: Accuracy in %, seed 0, 6m for each student.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    The small student comes from `--max-size 1MB`, and learns from the default one's teacher, whose
    training is outside its budget. On `trec6` the two are level within the test split's standard error
    of about a point. The search chose these shapes:

    | Set | Embedding | Widths | Filters | Vocabulary | N-gram rows |
    | --- | --- | --- | --- | --- | --- |
    | trec6 | 64 | 3, 4, 5 | 64 | 10,000 | 2¹⁴ |
    | ag_news | 16 | 1, 2 | 256 | 24,000 | 2¹⁶ |
