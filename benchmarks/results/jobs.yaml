- commands: [python -m benchmarks.jobs --time-budget 3m]
  tables:
  - header: [Set, Rows, textblend, Time, Size, TF-IDF + linear, Its time]
    rows:
    - [hint3_curekart, '600', '84.3', 58 s, 5.3 MB, '84.1', 0 s]
    - [hint3_sofmattress, '328', '76.2', 72 s, 5.1 MB, '74.9', 0 s]
    - ['clinc150:5', '750', '80.2', 86 s, 13.8 MB, '75.1', 1 s]
    - [sib200_rus, '701', '78.9', 101 s, 5.5 MB, '67.2', 0 s]
    - [sib200_jpn, '701', '82.8', 107 s, 5.5 MB, '65.7', 0 s]
    - [ru_intents, '5,563', '77.8', 179 s, 12.0 MB, '75.9', 12 s]
    - [clinc150, '15,000', '93.7', 181 s, 13.9 MB, '92.9', 43 s]
    - [sst2, '6,920', '85.2', 178 s, 5.1 MB, '82.5', 2 s]
    - [nlbse24_issues, '1,500', '76.3', 181 s, 8.5 MB, '75.5', 1 s]
    - [fineweb_edu, '2,000', '59.8', 182 s, 4.2 MB, '64.3', 4 s]
    - [web_topic, '8,705', '74.5', 181 s, 9.4 MB, '76.3', 44 s]
    - [lid_lingua, '59,305', '96.9', 181 s, 12.0 MB, '97.9', 265 s]
    caption: Test accuracy in %, and for fineweb_edu Spearman × 100. textblend has a budget of 3m, and its time is that of the whole command.
    hardware: AMD EPYC with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  findings: |
    One seed. The `sib200` sets have 204 test rows, so one row is half a point. The first five sets are
    cross-validated and finish before the budget ends. textblend loses on both sets of web pages and on
    language identification. Its linear term counts every repeat of a word, where the peer takes the
    logarithm of the count, and that matters in long texts. fastText was not run on these sets.
