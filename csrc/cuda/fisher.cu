// The Fisher loss and spectrum with their gradient: moments, solve, gradient, with a launch for
// each.
//
// Where the arguments do not rule out a failure in float32, the same launches follow in float64.
// Their blocks leave at once, except those of a problem that failed.
#include "cuda/fisher/given.cuh"
#include "cuda/fisher/objectives.cuh"
#include "cuda/fisher/whiten.cuh"
#include "cuda/rows/prepare.cuh"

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
    sum_moments(block, plan.source, problem, record.parts(), part,
                plan.whitens() ? Sums::kWithin : Sums::kBoth);
  }
}

// Adds up one band of the parts' moments, in part 0. Even blocks take the first matrix.
template <typename T>
FCL_DEVICE void merge_moments(const Block<T>& block, const Record<T>& record, int part) {
  const Moments<T> parts = record.parts();
  const bool second = part % 2 == 1, scatter = !record.plan.wide();
  if (second && scatter && record.plan.whitens()) return;
  if (second && scatter) parts.load_mean(block);
  const Matrix<T> sum = either(second, parts.between(0), parts.within(0));
  for_each_tile_of_band(part / 2, block.size, scatter || !second, [&](int i, int j) {
    sum.store(i, j, second && scatter ? parts.total_between(block, i, j) : parts.total(sum, i, j));
  });
}

template <typename T>
FCL_DEVICE Tile<T> total_whitened(const Record<T>& record, int parts, int i, int j) {
  return sum_of_parts(record.whitened(0), record.plan.layout.square(), parts, i, j);
}

template <typename T>
FCL_DEVICE void merge_whitened(const Block<T>& block, const Record<T>& record, int band) {
  for_each_tile_of_band(band, block.size, true, [&](int i, int j) {
    record.whitened(0).store(i, j, total_whitened(record, record.plan.split.count, i, j));
  });
}

template <typename T>
FCL_DEVICE void solve_stage(const Block<T>& block, const Record<T>& record, int64_t problem,
                            int part) {
  const Plan<T>& plan = record.plan;
  const Solver<T> solver(block, record, problem);
  Outcome outcome;
  if (plan.whitens()) {
    const int parts = plan.merges() ? 1 : plan.split.count;
    assign_symmetric(block.working(), block.size,
                     [&](int i, int j) { return total_whitened(record, parts, i, j); });
    outcome = of_reduced(solver);
  } else {
    outcome = of_pencil(solver, part);
  }
  if (outcome == Outcome::kLeftToAnother) return;
  if (outcome == Outcome::kFailed) {
    solver.write_failure();
  } else if (plan.wide() && plan.with_gradient()) {
    solver.write_wide_slopes();
  }
  if (thread() == 0 && plan.failed) plan.failed[problem] = outcome == Outcome::kFailed;
}

template <typename T>
FCL_DEVICE void gradient_stage(const Block<T>& block, const Record<T>& record, int64_t problem,
                               Split::Range range) {
  const Plan<T>& plan = record.plan;
  if (plan.wide()) {
    write_column_gradients(block, record, problem, range);
  } else {
    record.parts().load_mean(block);
    write_row_gradients(block, plan.source, problem, range, record.slopes(),
                        plan.output(plan.task.gradient));
  }
}

enum class Stage {
  kMoments,
  kMerge,
  kWhiten,
  kMergeWhitened,
  kSolve,
  kGradient,
  kProjection,
  kLoadPencil,
  kPencilGradient
};

// A problem has a block for each part of `split`.
template <typename T, Stage kStage>
__global__ void __launch_bounds__(kMaxThreads, 1)
    stage_kernel(Plan<T> plan, Split split, T* spills) {
  const Block<T> block(plan.layout, spills);
  const int slot = blockIdx.x / split.count, part = blockIdx.x % split.count;
  const int64_t problem = plan.first_problem + slot;
  if (plan.only && !plan.only[problem]) return;
  const Record<T> record(plan, slot);
  if constexpr (kStage == Stage::kMoments) moments_stage(block, record, problem, part);
  if constexpr (kStage == Stage::kMerge) merge_moments(block, record, part);
  if constexpr (kStage == Stage::kWhiten) whiten(block, record, problem, part);
  if constexpr (kStage == Stage::kMergeWhitened) merge_whitened(block, record, part);
  if constexpr (kStage == Stage::kSolve) solve_stage(block, record, problem, part);
  if constexpr (kStage == Stage::kGradient) gradient_stage(block, record, problem, split[part]);
  if constexpr (kStage == Stage::kProjection) project_gradients(plan, problem, part);
  if constexpr (kStage == Stage::kLoadPencil) load_pencil(block, record, problem);
  if constexpr (kStage == Stage::kPencilGradient) write_pencil_gradient(record, problem, part);
}

template <typename T>
class Launcher {
 public:
  Launcher(const Context& context, const FisherTask& task, int* failed, const int* only)
      : context_(context),
        card_(Card::current()),
        needs_(needs_of(task.criterion.objective)),
        batch_(task.z.sizes.batch),
        order_(least(task.z.sizes.rows, task.z.sizes.columns)),
        length_(most(task.z.sizes.rows, task.z.sizes.columns)) {
    const bool wide = task.z.sizes.columns > task.z.sizes.rows;
    // By operation counts, adding up a part costs about an eighth of what a panel costs a part.
    const auto balanced = static_cast<int64_t>(std::sqrt(8.0 * divide_up(length_, kMaxHeight)));
    plan_ = {task,
             prepare<T>(context, task.z, task.normalize, wide, only),
             Layout::fit<T>(card_, order_, kSquares, 2),
             Split::into(task.given ? 1 : least(balanced, card_.multiprocessors / batch_), length_),
             needs_.eigenvalues || task.spectrum || task.criterion.top < order_,
             0,
             nullptr,
             failed,
             only};
  }

  void solve_all() {
    // No stage spills more than the whitening's layout, or has more blocks that do.
    const int64_t spilled = plan_.layout.spilled() * int64_t{most(plan_.split.count, 2)};
    // A huge batch goes in rounds, which bounds the workspace and the grids.
    const int64_t bytes = (plan_.record_elements() + spilled) * sizeof(T);
    const int64_t room = most<int64_t>(card_.multiprocessors * kBytesPerMultiprocessor / bytes, 1);
    const int64_t round = least(batch_, room);
    plan_.records = allocate<T>(context_, round * (plan_.record_elements() + spilled));
    spills_ = plan_.records + round * plan_.record_elements();
    for (; plan_.first_problem < batch_; plan_.first_problem += round) {
      problems_ = least(round, batch_ - plan_.first_problem);
      plan_.task.given ? solve_pencils() : solve_rows();
    }
  }

 private:
  static constexpr int64_t kBytesPerMultiprocessor = 5 << 20;

  static Split blocks(int64_t count) { return Split::into(count, count, 1); }

  void solve_pencils() const {
    launch_stage<Stage::kLoadPencil>(blocks(1), kSquares, 0);
    launch_solver();
    if (plan_.with_gradient()) launch_stage<Stage::kPencilGradient>(blocks(2), 0, 0);
  }

  void solve_rows() const {
    const int64_t bands = divide_up(plan_.layout.size, kBand);
    launch_stage<Stage::kMoments>(plan_.split, 0, 2);
    if (plan_.merges()) launch_stage<Stage::kMerge>(blocks(2 * bands), 0, 0);
    if (plan_.whitens()) {
      launch_stage<Stage::kWhiten>(plan_.split, kSquares, 2);
      if (plan_.merges()) launch_stage<Stage::kMergeWhitened>(blocks(bands), 0, 0);
    }
    launch_solver();
    if (!plan_.with_gradient()) return;
    launch_stage<Stage::kGradient>(gradient_split(card_, problems_, length_), 0, 4);
    if (!plan_.wide() || !plan_.task.normalize) return;
    const int64_t warps = plan_.layout.threads / kWarp;
    launch_stage<Stage::kProjection>(blocks(divide_up(plan_.source.all_rows(), warps)), 0, 0);
  }

  void launch_solver() const {
    launch_stage<Stage::kSolve>(blocks(plan_.whitens() ? 1 : needs_.pencil_blocks),
                                plan_.whitens() ? kSquares : needs_.pencil_squares, 0);
  }

  template <Stage kStage>
  void launch_stage(Split split, int squares, int panels) const {
    Plan<T> plan = plan_;
    plan.layout = Layout::fit<T>(card_, order_, squares, panels);
    launch(context_, plan.layout.template grid<T>(problems_ * split.count), stage_kernel<T, kStage>,
           plan, split, spills_);
  }

  const Context& context_;
  const Card card_;
  const Needs needs_;
  const int64_t batch_, order_, length_;
  Plan<T> plan_;
  T* spills_ = nullptr;
  int64_t problems_ = 0;
};

// Unit rows have tr(S_W + S_B) <= 2, so no condition number is above 1 + 2 / reg.
bool float32_suffices(const FisherTask& task) {
  const bool wide = task.z.sizes.columns > task.z.sizes.rows;
  const double limit =
      wide ? least(needs_of(task.criterion.objective).reduced_condition, kMostRegressedCondition)
           : Limits<float>::kCondition;
  return (task.normalize || task.samples.data) && task.reg * (limit / 2 - 1) >= 2;
}

template <typename T>
int last_resident_order(const Card& card) {
  int order = kMaxOrder;
  while (order > 0 && Layout::fit<T>(card, order, kSquares, 2).resident == 0) --order;
  return order;
}

}  // namespace

void fisher(const Context& context, const FisherTask& task) {
  if (task.z.z1.dtype == Dtype::kFloat64) {
    return Launcher<double>(context, task, nullptr, nullptr).solve_all();
  }
  int* const failed = float32_suffices(task) ? nullptr : allocate<int>(context, task.z.sizes.batch);
  Launcher<float>(context, task, failed, nullptr).solve_all();
  if (failed) Launcher<double>(context, task, nullptr, failed).solve_all();
}

Reach reach() {
  const Card card = Card::current();
  check_loads(stage_kernel<float, Stage::kMoments>);
  return {kMaxOrder, last_resident_order<float>(card), last_resident_order<double>(card),
          kMaxLabels};
}

}  // namespace fcl::cuda
