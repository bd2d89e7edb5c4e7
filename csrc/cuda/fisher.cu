// The Fisher loss and spectrum with their gradients, in three launches: moments, solve, gradients.
//
// Float32 problems that failed are done again in float64 by a fourth, which normally finds nothing
// to do. There one block takes a problem through all the stages.
#include <type_traits>

#include "cuda/fisher/solve.cuh"

namespace fcl::cuda {
namespace {

template <typename T>
FCL_DEVICE void moments_stage(const Block<T>& block, const Record<T>& record, int64_t problem,
                              int part) {
  const Plan<T>& plan = record.plan;
  if (part == 0 && thread() == 0) *record.arrivals() = 0;
  if (plan.wide()) {
    sum_grams(block, record, problem, part);
  } else {
    sum_moments(block, plan.views(), problem, record.moments(), part,
                plan.whitens() ? Sums::kWithin : Sums::kBoth);
  }
}

template <typename T>
FCL_DEVICE void gradient_stage(const Block<T>& block, const Record<T>& record, int64_t problem,
                               Split::Range range) {
  const Plan<T>& plan = record.plan;
  if (plan.wide()) {
    write_column_gradients(block, record, problem, range);
  } else {
    record.moments().load_mean(block);
    write_view_gradients(block, plan.views(), problem, plan.task.sizes.rows, range, record.slopes(),
                         plan.output(plan.task.g1), plan.output(plan.task.g2));
  }
}

enum class Stage { kDivisors, kMoments, kGradients, kProjection };

template <typename T, Stage kStage>
__global__ void __launch_bounds__(kMaxThreads, 1) stage_kernel(Plan<T> plan, Split split) {
  const Block<T> block(plan.layout);
  const int slot = blockIdx.x / split.count, part = blockIdx.x % split.count;
  const int64_t problem = plan.first_problem + slot;
  const Record<T> record(plan, slot);
  if constexpr (kStage == Stage::kDivisors) find_divisors(record, problem, part, split.count);
  if constexpr (kStage == Stage::kMoments) moments_stage(block, record, problem, part);
  if constexpr (kStage == Stage::kGradients) gradient_stage(block, record, problem, split[part]);
  if constexpr (kStage == Stage::kProjection) project_gradients(record, problem, part, split.count);
}

// The retry shares the float64 kernel, as a second copy of the solver would take long to compile.
template <typename T>
__global__ void __launch_bounds__(kMaxThreads, 1)
    solve_kernel(Plan<T> plan, int parts, T* spills, bool is_retry) {
  const Block<T> block(plan.layout, spills);
  const bool retries = std::is_same_v<T, double> && is_retry;
  const bool divides = plan.wide() && plan.task.normalize;
  const int slot = blockIdx.x / parts, part = blockIdx.x % parts;
  const Record<T> record(plan, slot);
  int64_t problem = plan.first_problem + slot;
  do {
    if (retries && !plan.failed[problem]) continue;
    if (retries && divides) find_divisors(record, problem, 0, 1);
    if (retries) moments_stage(block, record, problem, 0);

    const Outcome outcome = solve(block, record, problem, part);
    if (outcome == Outcome::kLeftToAnother) return;
    if (outcome == Outcome::kFailed) write_failure(block, record, problem);
    if (thread() == 0 && !retries) plan.failed[problem] = outcome == Outcome::kFailed;
    __syncthreads();

    if (!retries || !plan.with_gradient()) continue;
    gradient_stage(block, record, problem, plan.split[0]);
    if (divides) project_gradients(record, problem, 0, 1);
  } while (retries && (problem += gridDim.x) < plan.task.sizes.batch);
}

template <typename T>
class Launcher {
 public:
  Launcher(const Context& context, const FisherTask& task, int* failed)
      : context_(context),
        card_(Card::current()),
        batch_(task.sizes.batch),
        order_(least(task.sizes.rows, task.sizes.columns)),
        length_(most(task.sizes.rows, task.sizes.columns)),
        plan_{task, {}, {}, 0, nullptr, failed} {}

  void solve_all() {
    plan_.layout = Layout::fit<T>(card_, order_, kSquares, 2);
    // By operation counts, a part costs the solver about an eighth of what a panel costs a part.
    const auto balanced = static_cast<int64_t>(std::sqrt(8.0 * divide_up(length_, kMaxHeight)));
    plan_.split = Split::into(least(balanced, card_.multiprocessors / batch_), length_);
    const int parts = plan_.whitens() ? plan_.split.count : 1;

    // A huge batch goes in rounds, which bounds the workspace and the grids.
    const int64_t bytes = (plan_.record_elements() + parts * plan_.layout.spilled()) * sizeof(T);
    const int64_t room = most<int64_t>(card_.multiprocessors * kBytesPerMultiprocessor / bytes, 1);
    const int64_t round = least(batch_, room);
    T* const spills = allocate_records(round, round * parts);
    for (; plan_.first_problem < batch_; plan_.first_problem += round) {
      solve_round(least(round, batch_ - plan_.first_problem), parts, spills);
    }
  }

  void retry_failed() {
    plan_.layout = Layout::fit<T>(card_, order_, kSquares, 4);
    plan_.split = Split::into(1, length_);
    const int64_t blocks = retry_blocks(card_.blocks_for(batch_, plan_.layout.threads),
                                        plan_.record_elements() + plan_.layout.spilled());
    T* const spills = allocate_records(blocks, blocks);
    launch(context_, plan_.layout.template grid<T>(blocks), solve_kernel<T>, plan_, 1, spills,
           true);
  }

 private:
  static constexpr int64_t kBytesPerMultiprocessor = 5 << 20;

  void solve_round(int64_t problems, int parts, T* spills) const {
    const bool divides = plan_.wide() && plan_.task.normalize;
    const Split row_parts = Split::into(2 * order_, 2 * order_, plan_.layout.threads / kWarp);
    if (divides) launch_stage<Stage::kDivisors>(problems, row_parts, 0);
    launch_stage<Stage::kMoments>(problems, plan_.split, 2);
    launch(context_, plan_.layout.template grid<T>(problems * parts), solve_kernel<T>, plan_, parts,
           spills, false);
    if (!plan_.with_gradient()) return;
    launch_stage<Stage::kGradients>(problems, gradient_split(card_, problems, length_), 4);
    if (divides) launch_stage<Stage::kProjection>(problems, row_parts, 0);
  }

  template <Stage kStage>
  void launch_stage(int64_t problems, Split split, int panels) const {
    Plan<T> plan = plan_;
    plan.layout = Layout::fit<T>(card_, order_, 0, panels);
    launch(context_, plan.layout.template grid<T>(problems * split.count), stage_kernel<T, kStage>,
           plan, split);
  }

  // Returns room, after the records, for the squares that do not fit in shared memory.
  T* allocate_records(int64_t records, int64_t blocks) {
    const int64_t elements = records * plan_.record_elements();
    plan_.records = allocate<T>(context_, elements + blocks * plan_.layout.spilled());
    return plan_.records + elements;
  }

  const Context& context_;
  const Card card_;
  const int64_t batch_, order_, length_;
  Plan<T> plan_;
};

}  // namespace

void fisher(const Context& context, const FisherTask& task) {
  int* const failed = allocate<int>(context, task.sizes.batch);
  if (task.z1.dtype == Dtype::kFloat64) {
    Launcher<double>(context, task, failed).solve_all();
  } else {
    Launcher<float>(context, task, failed).solve_all();
    Launcher<double>(context, task, failed).retry_failed();
  }
}

}  // namespace fcl::cuda
