// LevelDB; see store.h. Further words: sync, paranoid, and compact, which merges all tables before the store is closed.
#include <leveldb/db.h>

#include "store.h"

class Store {
    leveldb::DB *db;

    static void must(const leveldb::Status &status) {
        if (!status.ok()) fail(status.ToString());
    }

  public:
    // Four fill the write buffer.
    static constexpr size_t value_size = 17000;

    Store() {
        leveldb::Options options;
        options.create_if_missing = true;
        options.paranoid_checks = words.count("paranoid");
        options.write_buffer_size = 64 << 10;
        must(leveldb::DB::Open(options, ".", &db));
    }

    ~Store() {
        if (words.count("compact")) db->CompactRange(nullptr, nullptr);
        delete db;
    }

    std::string commit(const std::string &key, const std::string &value) {
        leveldb::WriteOptions options;
        options.sync = words.count("sync");
        leveldb::Status status = db->Put(options, key, value);
        return status.ok() ? "" : status.ToString();
    }

    template <class Visit> void scan(Visit visit) {
        leveldb::ReadOptions options;
        options.verify_checksums = true;
        leveldb::Iterator *at = db->NewIterator(options);
        for (at->SeekToFirst(); at->Valid(); at->Next()) visit(at->key().ToString(), at->value().ToString());
        must(at->status());
        delete at;
    }
};

int main(int count, char **arguments) { return drive<Store>(count, arguments); }
