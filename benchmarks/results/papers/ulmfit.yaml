- commands: [python -m benchmarks.papers.ulmfit --time-budget 10m --pretraining 25m]
  tables:
  - header: [Teacher, 500 labels, Its student, All labels, Its student]
    rows:
    - [ULMFiT, '78.8', '80.8', '95.0', '93.0']
    - [AWD-LSTM from scratch, '77.2', '78.8', '89.4', '91.4']
    - [No teacher, –, '75.4', –, '88.8']
    - [Published, –, –, '96.4', '92.34']
    caption: 'Test accuracy in %, with at most 10m for each teacher and its student, the default cnn. The language model: awd-lstm, 9.2M parameters, 25 minutes and 9.6 epochs on wikitext2.'
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run. A test figure has a standard error of 1 to 2 points. With 500 labels, the other questions are given as
    unlabelled text, and only 50 rows choose the teacher's weights.
  findings: |
    With all the labels, pretraining is worth 5.6 points to the teacher. With 500, its gain is within the error. Either teacher
    gives a better student than the labels alone do, and the [default teacher](#accuracy) is better than both on
    validation.
