#include "trainer/data/balance.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <set>
#include <utility>

namespace strain {
namespace {

// A gain below this share of a list's cost is not worth a search.
constexpr double kNegligibleShare = 0.002;

// These two bound the search for swaps, so that its time is linear in the number of ranks.
constexpr int kSwapPartners = 8;
constexpr int64_t kSwapsPerList = 4;

class Balancer {
 public:
  Balancer(std::span<const double> costs, int ranks, int64_t list_size)
      : costs_(costs), ranks_(ranks), list_size_(list_size), round_size_(ranks * list_size) {}

  // Each round takes the costliest pieces that are left, which tend to be alike.
  std::vector<WorkRound> like_with_like() const {
    std::vector<WorkRound> rounds;
    for (int64_t first = 0; first < std::ssize(costs_); first += round_size_)
      rounds.push_back(spread(pieces_in(first, std::min(first + round_size_, std::ssize(costs_))), ranks_));
    return rounds;
  }

  // An outlier shares its list with the cheapest pieces, and the other lists of its round take as much as
  // they can do meanwhile. Once no outlier is left, all lists are made equal. Every round must be full.
  std::vector<WorkRound> outliers_first() const {
    std::vector<WorkRound> rounds;
    int64_t first = 0, end = std::ssize(costs_);
    while (end - first > round_size_) {
      const double shortest = costs_[first] + cost_of(end - (list_size_ - 1), end);
      if (shortest * static_cast<double>(end - first) <=
          cost_of(first, end) * static_cast<double>(list_size_))
        break;
      int64_t costly = round_size_ - (list_size_ - 1), cheap = list_size_ - 1;
      double total = cost_of(first, first + costly) + cost_of(end - cheap, end);
      for (; costly > 1 && total > shortest * ranks_; --costly, ++cheap)
        total += costs_[end - cheap - 1] - costs_[first + costly - 1];
      std::vector<int64_t> pieces = pieces_in(first, first + costly);
      std::ranges::copy(pieces_in(end - cheap, end), std::back_inserter(pieces));
      rounds.push_back(spread(pieces, ranks_));
      first += costly;
      end -= cheap;
    }
    std::vector<WorkList> rest = spread(pieces_in(first, end), (end - first) / list_size_);
    for (auto list = rest.begin(); list != rest.end(); list += ranks_)
      rounds.emplace_back(std::make_move_iterator(list), std::make_move_iterator(list + ranks_));
    return rounds;
  }

 private:
  using CostAndList = std::pair<double, int64_t>;

  static std::vector<int64_t> pieces_in(int64_t first, int64_t end) {
    std::vector<int64_t> pieces(end - first);
    std::iota(pieces.begin(), pieces.end(), first);
    return pieces;
  }

  double cost_of(int64_t first, int64_t end) const {
    return std::accumulate(costs_.begin() + first, costs_.begin() + end, 0.0);
  }

  // Gives each piece to the cheapest list that has room. Returns the lists with the costliest first.
  std::vector<WorkList> spread(std::span<const int64_t> pieces, int64_t list_count) const {
    std::vector<WorkList> lists(list_count);
    std::priority_queue<CostAndList, std::vector<CostAndList>, std::greater<>> with_room;
    for (int64_t index = 0; index < list_count; ++index) {
      lists[index].pieces.reserve(std::min(list_size_, std::ssize(pieces) / list_count + 1));
      with_room.emplace(0, index);
    }
    for (const int64_t piece : pieces) {
      const int64_t index = with_room.top().second;
      with_room.pop();
      WorkList& list = lists[index];
      list.pieces.push_back(piece);
      list.cost += costs_[piece];
      if (std::ssize(list.pieces) < list_size_) with_room.emplace(list.cost, index);
    }
    if (list_size_ > 1) relieve_costliest(lists);
    for (WorkList& list : lists) std::ranges::sort(list.pieces);
    std::ranges::stable_sort(lists, std::greater(), &WorkList::cost);
    return lists;
  }

  // Swaps pieces between the costliest list and one of the cheapest, for as long as that helps.
  void relieve_costliest(std::vector<WorkList>& lists) const {
    std::set<CostAndList> by_cost;
    for (int64_t index = 0; index < std::ssize(lists); ++index) by_cost.emplace(lists[index].cost, index);
    for (int64_t swaps = 0; swaps < kSwapsPerList * std::ssize(lists); ++swaps) {
      const auto costliest = std::prev(by_cost.end());
      auto partner = by_cost.begin();
      for (int tried = 1; !swap_pieces(lists[costliest->second], lists[partner->second]); ++tried) {
        if (tried == kSwapPartners || ++partner == by_cost.end()) return;
      }
      for (const auto changed : {costliest, partner}) {
        auto node = by_cost.extract(changed);
        node.value().first = lists[node.value().second].cost;
        by_cost.insert(std::move(node));
      }
    }
  }

  // Makes the swap that brings the two lists closest. Returns false if none is worth making.
  bool swap_pieces(WorkList& costly, WorkList& cheap) const {
    const double gap = costly.cost - cheap.cost;
    double best_gain = kNegligibleShare * costly.cost;
    if (gap <= 2 * best_gain) return false;
    int64_t *given = nullptr, *taken = nullptr;
    for (int64_t& mine : costly.pieces) {
      for (int64_t& theirs : cheap.pieces) {
        const double moved = costs_[mine] - costs_[theirs], gain = std::min(moved, gap - moved);
        if (gain <= best_gain) continue;
        best_gain = gain;
        given = &mine;
        taken = &theirs;
      }
    }
    if (given == nullptr) return false;
    const double moved = costs_[*given] - costs_[*taken];
    costly.cost -= moved;
    cheap.cost += moved;
    std::swap(*given, *taken);
    return true;
  }

  std::span<const double> costs_;
  int ranks_;
  int64_t list_size_;
  int64_t round_size_;
};

// Each round must have its costliest list first.
double duration_of(const std::vector<WorkRound>& rounds) {
  double total = 0;
  for (const WorkRound& round : rounds) total += round.front().cost;
  return total;
}

// Below stage 2 the ranks wait only at the end of a step. So a round's costliest list goes to the rank that
// has had the least work so far, and so on.
void even_out_totals(std::vector<WorkRound>& rounds, int ranks) {
  std::vector<std::pair<double, int>> totals(ranks);
  for (int rank = 0; rank < ranks; ++rank) totals[rank].second = rank;
  for (WorkRound& round : rounds) {
    std::ranges::sort(totals);
    WorkRound by_rank(ranks);
    for (int place = 0; place < ranks; ++place) {
      totals[place].first += round[place].cost;
      by_rank[totals[place].second] = std::move(round[place]);
    }
    round = std::move(by_rank);
  }
}

}  // namespace

std::vector<WorkRound> balanced_rounds(std::span<const double> costs, int ranks, int64_t list_size) {
  const Balancer balancer(costs, ranks, list_size);
  std::vector<WorkRound> rounds = balancer.like_with_like();
  // Neither way is always the better one, except that the first is the best for lists of one piece.
  const double duration = duration_of(rounds),
               ideal = std::accumulate(costs.begin(), costs.end(), 0.0) / ranks;
  const bool are_full = std::ssize(costs) == std::ssize(rounds) * ranks * list_size;
  if (list_size > 1 && rounds.size() > 1 && are_full && duration > ideal * (1 + 2 * kNegligibleShare)) {
    std::vector<WorkRound> others = balancer.outliers_first();
    if (duration_of(others) < duration) rounds = std::move(others);
  }
  even_out_totals(rounds, ranks);
  return rounds;
}

}  // namespace strain
