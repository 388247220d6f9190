- commands: [python -m benchmarks.papers.ulmfit --time-budget 10m --pretraining 25m --seeds 0 1 2]
  tables:
  - header: [Teacher, 500 labels, Its student, All labels, Its student]
    rows:
    - [ULMFiT, '83.8 (78.8, 86.0, 86.6)', '83.5 (80.8, 86.2, 83.6)', '94.5 (95.0, 94.4, 94.2)', '93.1 (93.0, 93.4, 93.0)']
    - [AWD-LSTM from scratch, '72.5 (77.2, 74.0, 66.2)', '74.4 (78.8, 77.8, 66.6)', '87.3 (89.4, 87.0, 85.4)', '89.3 (91.4, 89.2, 87.4)']
    - [No teacher, –, '76.9 (75.4, 80.4, 75.0)', –, '88.3 (88.8, 88.8, 87.4)']
    - [Published, –, –, '96.4', '92.34']
    caption: 'Test accuracy in %, with at most 10m for each teacher and its student, the default cnn. The language model: awd-lstm, 9.2M parameters, 25 minutes and 9.6 epochs on wikitext2.'
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Each cell has the mean and then each seed. One seed's figure has a standard error of 1 to 2 points. With 500 labels, the seed
    also chooses the labelled rows, the other questions are given as unlabelled text, and only 50 rows choose the teacher's weights.
  findings: |
    **Pretraining helps with every seed**: on average by 7 points with all the labels, and by 11 with 500, where the seeds differ
    widely. ULMFiT's student beats the labels alone by 5 to 7 points, and that of the network from scratch shows no clear gain. The
    [default teacher](#accuracy) is better than both on validation.
