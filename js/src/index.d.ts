/** Strings or integers, as in training. They are bigints only if one is too large for a number. */
export type Label = string | number | bigint;

/** A model file's bytes, or where to get them. In Node, a string that is not a URL is a path. */
export type Source = string | URL | ArrayBufferLike | ArrayBufferView | Blob | Response;

interface Predicts<Prediction> {
  /** In the order of `predictProba`. A score model has one, the score's name. */
  readonly labels: readonly Label[];
  /** Whether the model was saved with a rule for withholding a label when it is unsure. */
  readonly abstains: boolean;
  predict(text: string): Prediction;
  predict(texts: readonly string[]): Prediction[];
  /** The probability of each label. A score model throws a TypeError. */
  predictProba(text: string): Float32Array;
  predictProba(texts: readonly string[]): Float32Array[];
  /** Lets the model's memory be collected, even while the model is held. It can predict no more. */
  free(): void;
}

/** Predicts the most probable label, or null where it abstains. */
export interface SingleLabelModel extends Predicts<Label | null> {
  readonly task: "single";
  readonly thresholds: null;
}

/** Predicts the labels that reach their thresholds, most probable first. */
export interface MultiLabelModel extends Predicts<Label[]> {
  readonly task: "multi";
  /** The probability that each label must reach. */
  readonly thresholds: readonly number[];
}

/** Predicts a number. */
export interface ScoreModel extends Predicts<number> {
  readonly task: "score";
  readonly thresholds: null;
}

/** Test `task` to narrow the type of what it predicts. */
export type Model = SingleLabelModel | MultiLabelModel | ScoreModel;

/** A model file cannot be had, or is damaged, too new or not a `cnn` or a `kim-cnn`. */
export class ModelFileError extends Error {}

/** Checks a .tblend file and builds its tables. */
export function load(source: Source | PromiseLike<Source>): Promise<Model>;
