package operator

// best returns the items with the highest score, in their order.
func best[T any](items []T, score func(T) int) (winners []T) {
	var highest int
	for _, item := range items {
		switch points := score(item); {
		case winners == nil || points > highest:
			winners, highest = []T{item}, points
		case points == highest:
			winners = append(winners, item)
		}
	}
	return winners
}

// pointsIf is one term of a score.
func pointsIf(holds bool, points int) int {
	if holds {
		return points
	}
	return 0
}
