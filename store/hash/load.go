package hash

import (
	"math"

	"github.com/kermes-db/kermes/encoding/listpack"
	"github.com/kermes-db/kermes/encoding/rdbcodec"
	"github.com/kermes-db/kermes/encoding/ziplist"
	"github.com/kermes-db/kermes/store"
	"github.com/kermes-db/kermes/store/collection"
)

// SavedDeadlineMax is the latest deadline that Redis loads.
const SavedDeadlineMax = 1<<48 - 1

// Loads implements store.Type.
func (Type) Loads(code rdbcodec.Code, format rdbcodec.Format) bool {
	switch code {
	case rdbcodec.TypeHash, rdbcodec.TypeHashZipmap, rdbcodec.TypeHashZiplist, rdbcodec.TypeHashListpack,
		rdbcodec.TypeHashMetadataPreGA, rdbcodec.TypeHashListpackExPreGA, rdbcodec.TypeHashMetadata, rdbcodec.TypeHashListpackEx:
		return code.IsType(format)
	}
	return false
}

// Load implements store.Type. Like Redis it keeps expired fields, so that
// replicas hear of it when they go.
func (Type) Load(k *store.Key, code rdbcodec.Code, r *rdbcodec.Reader) {
	switch code {
	case rdbcodec.TypeHashListpack:
		putPack(k, collection.LoadPack(r, strideOf(pairs)), pairs)
	case rdbcodec.TypeHashListpackEx, rdbcodec.TypeHashListpackExPreGA:
		if code == rdbcodec.TypeHashListpackEx {
			r.Millis() // The first triple says it again.
		}
		if pack := collection.LoadPack(r, strideOf(triples)); inDeadlineOrder(pack.Body) {
			putPack(k, pack, triples)
		} else {
			r.Corrupt("hash with invalid or unordered deadlines")
		}
	case rdbcodec.TypeHashZiplist, rdbcodec.TypeHashZipmap:
		loadLegacy(k, code, r)
	default:
		loadFields(k, code, r)
	}
}

func putPack(k *store.Key, pack collection.Pack, variant store.Variant) {
	if pack.Count == 0 {
		return
	}
	if pack.Put(k, store.TypeHash, variant); variant == triples {
		k.SetTimer(firstDeadline(pack.Body))
	}
	if pack.Count > k.Store().Settings.HashMaxListpackEntries {
		toTable(k, 0)
	}
}

// inDeadlineOrder reports whether whole triples have valid deadlines, in order.
func inDeadlineOrder(body []byte) bool {
	var previous int64
	for offset := 0; offset < len(body); {
		var e listpack.Element
		e, offset = listpack.At(body, listpack.Skip(body, offset, 2))
		deadline := e.Int()
		if !e.IsInt() || deadline > SavedDeadlineMax {
			return false
		}
		if deadline == store.NoDeadline {
			deadline = math.MaxInt64
		}
		if deadline < previous {
			return false
		}
		previous = deadline
	}
	return true
}

func loadLegacy(k *store.Key, code rdbcodec.Code, r *rdbcodec.Reader) {
	parse := ziplist.Parse
	if code == rdbcodec.TypeHashZipmap {
		parse = ziplist.ParseZipmap
	}
	entries, err := parse(r.String())
	if err != nil {
		r.Corrupt(err.Error())
		return
	}
	s := k.Store()
	body := entries.AppendListpack(s.Buffer[:0])
	putPack(k, collection.CheckPack(r, body, entries.Len(), strideOf(pairs)), pairs)
	collection.KeepBuffer(s, body)
	if code == rdbcodec.TypeHashZipmap && k.Exists() && !k.Boxed() {
		// This is the one packed form whose lengths Redis holds against the threshold.
		for e := range entries.All() {
			if e.Len() > s.Settings.HashMaxListpackValue {
				toTable(k, 0)
				break
			}
		}
	}
}

// fieldReader reads the formats that list the fields one by one.
type fieldReader struct {
	*rdbcodec.Reader
	code      rdbcodec.Code
	earliest  uint64
	batch     collection.Batch
	deadlines [collection.BatchMax / 2]int64
}

func (r *fieldReader) readField() {
	deadline := &r.deadlines[len(r.batch.Texts())/2]
	if r.code != rdbcodec.TypeHash && !r.Format.Valkey() {
		*deadline = r.redisDeadline()
	}
	r.batch.Read(r.Reader)
	if r.batch.Read(r.Reader); r.code != rdbcodec.TypeHash && r.Format.Valkey() {
		*deadline = r.valkeyDeadline()
	}
}

func (r *fieldReader) redisDeadline() int64 {
	saved := r.Length()
	if saved == store.NoDeadline {
		return store.NoDeadline
	}
	deadline := saved + r.earliest - 1
	if max(saved, r.earliest, deadline) > SavedDeadlineMax {
		r.Corrupt("hash with an invalid deadline")
	}
	return max(int64(deadline), store.NoDeadline+1)
}

func (r *fieldReader) valkeyDeadline() int64 {
	saved := r.Millis()
	if saved == valkeyNoDeadline {
		return store.NoDeadline
	}
	if saved < 0 {
		r.Corrupt("hash with an invalid deadline")
	}
	// Valkey has no limit, but what is loaded must be fit to save for Redis.
	return min(max(saved, store.NoDeadline+1), SavedDeadlineMax)
}

func loadFields(k *store.Key, code rdbcodec.Code, reader *rdbcodec.Reader) {
	s, r := k.Store(), fieldReader{Reader: reader, code: code, earliest: 1}
	if code == rdbcodec.TypeHashMetadata {
		r.earliest = uint64(r.Millis())
	}
	r.batch.Borrow(s)
	defer r.batch.Return(s)
	for left := r.Count(); left > 0 && r.Err() == nil; r.batch.Reset() {
		expected := left
		for ; left > 0 && !r.batch.Full(); left-- {
			r.readField()
		}
		if r.Err() == nil && !addBatch(k, r.batch.Texts(), r.deadlines[:], expected) {
			r.Corrupt("hash with a duplicate field")
		}
	}
	if code != rdbcodec.TypeHash {
		ExpectDeadlines(k)
	}
}

// addBatch adds the first of the expected fields, and reports whether all were new.
func addBatch(k *store.Key, texts []Text, deadlines []int64, expected int) bool {
	if settings := &k.Store().Settings; !k.Exists() || !k.Boxed() {
		longest := 0
		for _, text := range texts {
			longest = max(longest, text.Len())
		}
		if expected > settings.HashMaxListpackEntries || longest > settings.HashMaxListpackValue {
			toTable(k, collection.Claimed(expected))
		}
	} else {
		collection.Warm(collection.TableOf(k), texts, 2)
	}
	var f Field
	for i := 0; i < len(texts); i += 2 {
		name, _ := texts[i].Form()
		if f.Find(k, name); f.exists {
			return false
		}
		f.Set(k, texts[i+1], deadlines[i/2])
	}
	return true
}
