- commands: [python -m benchmarks.jobs --time-budget 4m]
  tables:
  - header: [Set, Rows, textblend, In 30 s, fastText, TF-IDF + linear, Frozen + linear]
    rows:
    - [hint3_curekart, '600', '86.3 (87.0, 86.5, 85.4)', '85.0', '74.4', '84.3', '83.0']
    - [hint3_sofmattress, '328', '76.9 (76.6, 77.9, 76.2)', '74.5', '62.3', '74.9', '76.6']
    - ['clinc150:5', '750', '81.1 (81.1, 81.2, 81.1)', '80.2', '49.9', '75.1', '86.4']
    - [sib200_rus, '701', '82.7 (81.9, 82.8, 83.3)', '85.3', '55.4', '67.2', '89.7']
    - [sib200_jpn, '701', '79.9 (79.9, 79.9, 79.9)', '78.9', '68.1', '74.5', '86.3']
    - [ru_intents, '5,563', '80.2', '79.2', '70.7', '75.9', '79.2']
    - [clinc150, '15,000', '93.3', '93.7', '90.3', '92.6', '95.3']
    - [sst2, '6,920', '85.8', '85.2', '80.2', '82.5', '81.3']
    - [nlbse24_issues, '1,500', '78.8', '79.0', '73.0', '75.6', –]
    - [fineweb_edu, '2,000', '65.6', '64.9', '59.4', '64.3', –]
    - [web_topic, '8,705', '76.6', '73.7', '64.9', '76.2', –]
    - [lid_lingua, '59,305', '97.3', '95.9', '96.8', '97.9', –]
    - [cooking, '12,404', '73.8', '73.7', '61.1', '74.1', '72.6']
    caption: Test accuracy in %; for fineweb_edu Spearman × 100, and for cooking precision at 1. textblend has a budget of 4m, and 3 seeds on sets of up to 1,000 rows.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Set, Teacher's use, Training, Size]
    rows:
    - [hint3_curekart, frozen, 50 s, 5.5 MB]
    - [hint3_sofmattress, frozen, 41 s, 5.2 MB]
    - ['clinc150:5', frozen, 65 s, 14.0 MB]
    - [sib200_rus, frozen, 77 s, 5.8 MB]
    - [sib200_jpn, frozen, 73 s, 5.7 MB]
    - [ru_intents, frozen, 207 s, 12.1 MB]
    - [clinc150, frozen, 225 s, 14.1 MB]
    - [sst2, fine-tuned, 227 s, 5.1 MB]
    - [nlbse24_issues, vectors, 80 s, 8.5 MB]
    - [fineweb_edu, vectors, 96 s, 6.4 MB]
    - [web_topic, vectors, 133 s, 9.4 MB]
    - [lid_lingua, vectors, 234 s, 12.0 MB]
    - [cooking, vectors, 46 s, 13.5 MB]
    caption: Training is the whole command.
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    The `sib200` sets have 204 test rows, so one row is half a point, and the 30 s run's lead in Russian does not show
    out of fold. This processor has neither AVX-512 nor bfloat16. The times leave out the first run on a machine, in
    which the teacher spends another 15 to 40 s on word vectors for the cache.
  findings: |
    Most of the gain over TF-IDF comes from the teacher's word vectors. In 30 s the `sib200` students get only those,
    and out of fold they are within half a point of the full run's. With few rows, a student stays up to ten points under
    its frozen teacher out of fold. More steps and wider embeddings did not close that gap.
