// A ledger is sorted by account, and each entry gets its account's balance so far. A second scan,
// with an operator of our own, finds the largest payment so far, whether in or out.
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <random>
#include <vector>

#include "stfd/stfd.h"

int main() {
  constexpr int64_t kEntries = 100'000;
  std::mt19937 random;
  std::vector<int32_t> account_of(kEntries);
  std::vector<int64_t> cents_of(kEntries);
  for (int32_t& account : account_of) account = std::uniform_int_distribution(1, 500)(random);
  for (int64_t& cents : cents_of) cents = std::uniform_int_distribution(-90'000, 100'000)(random);

  stfd::Client client;
  const auto accounts = client.array(account_of);
  const auto payments = client.array(cents_of);
  const auto balances = client.zeros<int64_t>({kEntries});
  const auto records = client.zeros<int64_t>({kEntries});

  stfd::Graph g("ledger");
  const stfd::Data keys = g.temp<int32_t>({kEntries});
  const stfd::Data values = g.temp<int64_t>({kEntries});
  g.sort_pairs(accounts, payments, keys, values);  // Stable, so each account keeps its order.
  g.scan_by_key(keys, values, balances);
  g.scan_by_key(keys, values, records, {.op = "b * b > a * a ? b : a"});
  client.submit(g).wait();

  std::map<int32_t, std::vector<int64_t>> ledger;
  for (int64_t i = 0; i < kEntries; ++i) ledger[account_of[i]].push_back(cents_of[i]);
  std::vector<int64_t> expected_balances;
  std::vector<int64_t> expected_records;
  for (const auto& [account, entries] : ledger) {
    int64_t balance = 0;
    int64_t record = 0;
    for (const int64_t cents : entries) {
      if (std::abs(cents) > std::abs(record)) record = cents;
      expected_balances.push_back(balance += cents);
      expected_records.push_back(record);
    }
  }
  const bool right =
      balances.to_vector() == expected_balances && records.to_vector() == expected_records;
  std::cout << "the totals of " << ledger.size() << " accounts are " << (right ? "right" : "wrong")
            << '\n';
  return right ? 0 : 1;
}
