package reactions

import (
	"hash/fnv"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// whole is the share of all objects.
const whole share = 1_000_000

// share is in parts per million.
type share int64

func parseShare(text string) (share, error) {
	if text == "" {
		return whole, nil
	}
	number, isPercent := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		value /= 100
	}
	parts := math.Round(value * float64(whole))
	isAmbiguous := !isPercent && value >= 1
	if err != nil || isAmbiguous || !(parts >= 1 && parts <= float64(whole)) {
		return 0, mistakeIn("share", "%q is not a share: write one from 0.0001%% to 100%%, such as 5%%", text)
	}
	return share(parts), nil
}

// sampler chooses a share of objects that come one at a time.
//
// A toss for each object would often give 5% of 40 pods as none. So the sampler numbers the objects of a series,
// cuts the numbers into blocks, and takes one of each block: for 5%, one of every 20.
type sampler struct {
	share share
	seed  uint64
	// namespacePrefix differs between runs with one seed.
	namespacePrefix string
	// generated counts the objects with random names, which form one series.
	generated int64
}

// chooses is called once for each object.
func (s *sampler) chooses(object *metav1.ObjectMeta) bool {
	if s.share == whole {
		return true
	}
	series, number := s.place(object)
	if whole%s.share != 0 {
		// The blocks differ in length, so no number may always fall into a short one.
		number += s.draw(series, -1, int64(whole))
	}
	block := number * int64(s.share) / int64(whole)
	first, next := s.firstOf(block), s.firstOf(block+1)
	return number == first+s.draw(series, block, next-first)
}

// place gives web-7 as number 7 of the series web. A name with no number is a series of its own.
func (s *sampler) place(object *metav1.ObjectMeta) (series string, number int64) {
	const randomLetters, longestPrefix = 5, 58 // as the API server generates names
	prefix := object.GenerateName[:min(len(object.GenerateName), longestPrefix)]
	if prefix != "" && len(object.Name) >= len(prefix)+randomLetters {
		s.generated++
		return "", s.generated - 1
	}
	namespace := strings.TrimPrefix(object.Namespace, s.namespacePrefix)
	base := strings.TrimRight(object.Name, "0123456789")
	index, err := strconv.ParseInt(object.Name[len(base):], 10, 32)
	if err != nil {
		return namespace + "/" + object.Name, 0
	}
	return namespace + "/" + base, index
}

func (s *sampler) firstOf(block int64) int64 {
	return (block*int64(whole) + int64(s.share) - 1) / int64(s.share)
}

// draw returns a number below limit that depends only on the seed, the series and the block.
func (s *sampler) draw(series string, block, limit int64) int64 {
	hash := fnv.New64a()
	hash.Write([]byte(series + "/" + strconv.FormatInt(block, 10)))
	return rand.New(rand.NewPCG(s.seed, hash.Sum64())).Int64N(limit)
}
