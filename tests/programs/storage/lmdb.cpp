// LMDB; see store.h. Further words: writemap, nometasync and nosync, for the flags of those names.
#include <lmdb.h>

#include "store.h"

class Store {
    MDB_env *env;
    MDB_dbi table;

    static void must(int error) {
        if (error) fail(mdb_strerror(error));
    }

    static std::string text(const MDB_val &value) { return {static_cast<char *>(value.mv_data), value.mv_size}; }

  public:
    // Two fill a page, so that the tree soon splits.
    static constexpr size_t value_size = 1500;

    Store() {
        unsigned flags = 0;
        if (words.count("writemap")) flags |= MDB_WRITEMAP;
        if (words.count("nometasync")) flags |= MDB_NOMETASYNC;
        if (words.count("nosync")) flags |= MDB_NOSYNC;
        must(mdb_env_create(&env));
        must(mdb_env_set_mapsize(env, 1 << 20));
        must(mdb_env_open(env, ".", flags, 0644));
        MDB_txn *transaction;
        must(mdb_txn_begin(env, nullptr, MDB_RDONLY, &transaction));
        must(mdb_dbi_open(transaction, nullptr, 0, &table));
        must(mdb_txn_commit(transaction));
    }

    ~Store() { mdb_env_close(env); }

    std::string commit(std::string key, std::string value) {
        MDB_val name{key.size(), key.data()};
        MDB_val data{value.size(), value.data()};
        MDB_txn *transaction;
        if (int error = mdb_txn_begin(env, nullptr, 0, &transaction)) return mdb_strerror(error);
        must(mdb_put(transaction, table, &name, &data, 0));
        int error = mdb_txn_commit(transaction);
        return error ? mdb_strerror(error) : "";
    }

    template <class Visit> void scan(Visit visit) {
        MDB_txn *transaction;
        MDB_cursor *cursor;
        MDB_stat counts;
        MDB_val key, value;
        must(mdb_txn_begin(env, nullptr, 0, &transaction));
        must(mdb_stat(transaction, table, &counts));
        must(mdb_cursor_open(transaction, table, &cursor));
        size_t found = 0;
        for (int error; (error = mdb_cursor_get(cursor, &key, &value, MDB_NEXT)) != MDB_NOTFOUND; found++) {
            must(error);
            visit(text(key), text(value));
        }
        if (found != counts.ms_entries) fail("the count of entries is wrong");
        mdb_txn_abort(transaction);
    }
};

int main(int count, char **arguments) { return drive<Store>(count, arguments); }
