/** Seconds, or text such as "1h30m". */
export type Duration = number | string;

/** A number, or text such as "work:7" for a job in a shared pool. */
export type JobId = number | string;

export type State = 'scheduled' | 'blocked' | 'queued' | 'running' | 'succeeded' | 'failed' | 'cancelled';

export type ErrorKind =
  | 'parse_error'
  | 'invalid_request'
  | 'unknown_method'
  | 'invalid_params'
  | 'unknown_handler'
  | 'unknown_pool'
  | 'unknown_job'
  | 'queue_full'
  | 'too_large'
  | 'forbidden'
  | 'stopping'
  | 'store_failed'
  | 'timeout'
  /** Nothing was sent. */
  | 'no_daemon'
  /** The request may or may not have taken effect, so it was not repeated. */
  | 'connection_lost'
  | 'job_failed';

export interface JobOptions {
  pool?: string;
  timeout?: Duration;
  kill_grace?: Duration;
  retries?: number;
  backoff?: Duration;
  max_backoff?: Duration;
  on_interrupt?: 'requeue' | 'fail';
  priority?: number;
  delay?: Duration;
  at?: Date | string;
  after?: number[];
  key?: string;
  key_for?: Duration;
  serial?: string;
  batch?: string;
  max_failures?: number;
  label?: string;
  /** Wait for room if the queue is full. */
  block?: boolean;
}

export interface Job {
  id: JobId;
  handler: string;
  pool: string;
  state: State;
  args: any;
  attempts: number;
  result: any;
  reason: string | null;
  error: string | null;
  exit_code: number | null;
  signal: number | null;
  progress: number | null;
  submitted_at: string;
  started_at: string | null;
  finished_at: string | null;
  [more: string]: unknown;
}

/** One id, several, or those that match. */
export type Choice = JobId | JobId[] | { batch?: string; pool?: string; handler?: string; state?: State };

export interface Outcomes {
  succeeded: number;
  failed: number;
  cancelled: number;
  cut_short?: boolean;
}

/**
 * Connects when it is first used, and keeps the process alive only while a call is open. While the daemon is
 * away or stopping, a call keeps trying for `reconnectTimeout` seconds (30). A submit that was sent and never
 * answered is repeated only if it has a `key`. Integers that a number cannot hold are BigInts, both ways.
 */
export class Client {
  constructor(socketPath?: string, options?: { reconnectTimeout?: number });
  /** Resolves to the job's id once the job is stored. */
  submit(handler: string, args?: unknown, options?: JobOptions): Promise<JobId>;
  /** One job for each item, all or none. */
  submitMany(handler: string, args: Iterable<unknown>, options?: JobOptions): Promise<JobId[]>;
  /** Submits a job and resolves to its result, or rejects with JobFailed. */
  run(handler: string, args?: unknown, options?: JobOptions): Promise<any>;
  result(id: JobId, options?: { timeout?: Duration }): Promise<any>;
  get(id: JobId): Promise<Job>;
  /** With no choice, for all of this user's jobs. */
  wait(jobs?: Choice, options?: { timeout?: Duration }): Promise<Outcomes>;
  cancel(jobs: Choice): Promise<number>;
  retry(jobs: Choice): Promise<number>;
  prioritize(priority: number, jobs: Choice): Promise<number>;
  status(): Promise<any>;
  /** Any method of the protocol. */
  call(method: string, params?: object): Promise<any>;
  /** Calls that are still open reject. */
  close(): void;
}

export class PooldError extends Error {
  kind: ErrorKind;
}

export class JobFailed extends PooldError {
  job: Job;
}

/** Throw this to fail a job without using its retries. */
export class PermanentError extends Error {}

export interface RunningJob {
  readonly id: number;
  readonly attempt: number;
  /** Aborted above worker_concurrency 1, where a job is asked to stop. At 1 the process gets TERM instead. */
  readonly signal: AbortSignal;
  /** `fraction` runs from 0 to 1. */
  progress(fraction: number, message?: string): void;
}

export type Handler = (args: any, job: RunningJob) => unknown;

export function handler(name: string, run: Handler): void;

/** Runs jobs, with these handlers and those already registered, until the daemon says to exit. */
export function serve(handlers?: Record<string, Handler>): void;
